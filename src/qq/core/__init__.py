"""Git, processes, paths, configuration, pins and errors."""
