"""Call the user's own model object, the way that it was fitted."""
