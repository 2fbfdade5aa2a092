"""Rewrites within a level, one pass to a file."""
