"""Features, rules, expressions, costs and targets: plain data that prints as it was written."""
