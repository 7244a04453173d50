"""What `init`, `check` and `doctor` do."""
