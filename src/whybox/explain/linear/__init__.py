"""What only a linear model can say about itself."""
