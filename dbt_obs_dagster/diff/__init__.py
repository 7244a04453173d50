"""`impact --diff`: builds what an edit affects on both sides of it, and compares the rows."""
