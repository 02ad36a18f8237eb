"""Baskets: rows that are sets of items."""
