"""Candidate models: their encoding, fitting, cross-validation and stored form."""
