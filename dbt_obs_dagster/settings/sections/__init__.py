"""The sections of the settings file that each belong to one feature."""
