"""Where alerts go. A message, its format and its transport are kept apart."""
