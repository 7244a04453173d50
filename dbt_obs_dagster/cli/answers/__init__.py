"""The commands that answer questions, and their answers as text."""
