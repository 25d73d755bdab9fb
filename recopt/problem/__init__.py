"""The problem, the gate that every action passes, and results."""
