"""The code location that records runs. It never loads the user's project."""
