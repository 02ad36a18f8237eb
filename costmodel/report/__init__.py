"""Self-contained HTML pages for predictions and comparisons."""
