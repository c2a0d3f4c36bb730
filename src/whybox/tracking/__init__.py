"""MLflow: runs, model versions and their files. No other package imports it."""
