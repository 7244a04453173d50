"""Reads a warehouse's query history into the store."""
