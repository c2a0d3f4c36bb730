"""A module per method, all on one prediction interface."""
