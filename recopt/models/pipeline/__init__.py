"""Follow an estimator's inputs back through a Pipeline's steps to the user's features."""
