"""`runs`, `logs` and `show`. They read only the archive, so they work with the warehouse down."""
