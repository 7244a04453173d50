"""The store that holds the raw tables and marts, and loads of landed files."""
