"""`qq stage`: a command waits in a pane until the operator runs it or lets it go."""
