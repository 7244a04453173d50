"""Traces a query's columns and rows to the tables that it reads."""
