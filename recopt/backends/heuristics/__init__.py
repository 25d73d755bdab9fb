"""The baseline heuristics, and what they share with DEAR. They find actions and prove nothing."""
