"""Looking after a repository: reaping finished work, and OpenWiki runs."""
