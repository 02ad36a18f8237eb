"""The papers' experiments. Each module has a `main(study)`."""
