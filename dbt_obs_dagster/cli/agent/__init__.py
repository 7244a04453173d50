"""The reading commands as a Model Context Protocol server."""
