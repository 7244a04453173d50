"""Where staged nodes go. These rules do no I/O."""
