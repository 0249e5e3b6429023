"""The demo, with the scripted model and forge that the tests use too."""
