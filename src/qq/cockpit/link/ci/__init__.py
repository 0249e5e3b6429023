"""Reading what a repository's own CI runs. Nothing here runs any of it."""
