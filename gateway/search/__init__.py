"""Ranked search in the lists that clients get. Only `searcher` is cheap to import."""
