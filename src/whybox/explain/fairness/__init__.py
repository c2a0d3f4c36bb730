"""How a model treats the segments of a column, and which features carry the differences."""
