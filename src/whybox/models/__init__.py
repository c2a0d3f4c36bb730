"""Candidates, encoding and cross-validation."""
