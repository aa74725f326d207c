"""The ways in which clients keep servers and tools off, beside a server's own entry."""
