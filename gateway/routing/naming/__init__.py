"""The entries of a list, and the names under which clients see them."""
