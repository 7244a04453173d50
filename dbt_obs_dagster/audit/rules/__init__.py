"""The names of what an audit keeps. These rules do no I/O."""
