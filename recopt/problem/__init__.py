"""The problem, the verifier that every action passes, and results."""
