"""What to build, how to compare it, and what the result means. These rules do no I/O."""
