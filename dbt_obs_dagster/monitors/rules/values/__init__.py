"""The value monitors: which rows are measured, what that gives, and what is usual."""
