"""What a target asks of a model's outputs, and of the raw scores of its reading."""
