"""The checks. Every module here is imported, and each check declares itself with `rules.check`."""
