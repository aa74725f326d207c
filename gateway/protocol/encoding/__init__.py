"""Messages as bytes and headers."""
