"""The functions that `import bspmine` offers."""
