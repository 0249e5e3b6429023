"""What `qq demo` runs on: a scratch repository, a scripted model and a scripted forge."""
