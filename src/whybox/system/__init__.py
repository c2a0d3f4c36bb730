"""The machine and the process: folders, environment variables and secrets."""
