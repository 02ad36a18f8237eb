"""What the families share. This module is light enough for `--help` to import."""

HISTORY_FILES = "history.csv", "history.svg"
