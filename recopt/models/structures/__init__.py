"""What a model is read as: forests, networks and sums of curves over the user's features."""
