"""What a run leaves behind, and the format that it is stored in."""
