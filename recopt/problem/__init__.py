"""The problem, its models' targets, and the verifier that every action passes."""
