"""The source of truth, and all state that processes share."""
