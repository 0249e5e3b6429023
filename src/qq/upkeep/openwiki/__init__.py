"""Running OpenWiki so that it changes `openwiki/` and nothing else."""
