"""What `audit` and `diff` are made of: figures, groups, causes and the record of a run."""
