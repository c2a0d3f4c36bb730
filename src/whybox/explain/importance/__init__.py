"""Which features matter, and how sure that is."""
