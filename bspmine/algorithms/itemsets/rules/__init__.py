"""Association rules, from the counts of all frequent itemsets."""
