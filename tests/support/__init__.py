"""What the tests share: scratch machines, real servers and scripted agents."""
