"""The ways to serve the prediction interface."""
