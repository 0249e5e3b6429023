"""Looking things up: runs, Tasks, decisions, solutions and review findings."""
