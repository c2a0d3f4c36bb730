"""Reading, column kinds, validation and splitting."""
