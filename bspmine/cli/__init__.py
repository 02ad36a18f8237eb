"""The command line. A module imports what its command needs only once that command runs."""
