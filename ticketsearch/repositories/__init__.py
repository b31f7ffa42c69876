"""Typed reads and writes of each table, in the transaction of the caller."""
