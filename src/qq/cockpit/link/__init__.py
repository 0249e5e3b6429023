"""`qq link`: preparing a repository, and proposing its qq.yaml."""
