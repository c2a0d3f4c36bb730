"""How the features go together."""
