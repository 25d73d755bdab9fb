"""The user's tables: features and their kinds, encoded rows, and changes written back."""
