"""From a Task to a pull request."""
