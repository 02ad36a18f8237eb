"""A list of rules, evolved to classify a table."""
