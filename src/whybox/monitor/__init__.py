"""Watching a version between retrains, on rows that need no labels."""
