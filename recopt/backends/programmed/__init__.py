"""The backends that hand a program to a solver. They share the programs and the loop."""
