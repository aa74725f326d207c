"""Prefixes, and which backend a name or URI belongs to."""
