"""Prefect tasks, a file per stage."""
