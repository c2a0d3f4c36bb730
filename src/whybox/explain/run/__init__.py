"""Which methods a run applies to its model, and on how many rows."""
