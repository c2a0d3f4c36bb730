"""The smallest changes to a row that alter its decision, or bring its prediction to a given amount."""
