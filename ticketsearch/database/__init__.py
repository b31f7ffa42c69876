"""Engines, error translation, SQL function wrappers and the migration runner."""
