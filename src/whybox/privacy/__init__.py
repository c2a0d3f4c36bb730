"""What `store_rows: false` takes out of a run before it is stored."""
