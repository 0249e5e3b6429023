"""An index of words, and the recorded lessons that it finds for a work order."""
