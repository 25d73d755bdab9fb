"""The compiled parts of growing and applying a tree."""
