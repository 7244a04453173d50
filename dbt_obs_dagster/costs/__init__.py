"""Collects rates and query history, and adds up what was spent."""
