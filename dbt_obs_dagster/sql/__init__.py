"""The one reading of the users' SQL: what it reads, and whether it is volatile or unknown.

These modules do no I/O. `parsing`, `volatility` and `columns` import sqlglot, which is slow to
load, so import them only where SQL has to be parsed.
"""
