"""The profiles that are at hand without measuring: this machine's cached one, and those of typical machines."""
