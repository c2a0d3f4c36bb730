"""The steps of each command, free of Prefect."""
