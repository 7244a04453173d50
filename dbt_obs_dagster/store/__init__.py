"""The raw tables and the marts, and how the archive is loaded into them."""
