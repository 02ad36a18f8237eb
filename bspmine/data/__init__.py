"""Readers, layouts and generators: how data reaches a rank."""
