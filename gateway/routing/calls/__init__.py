"""Gets, calls, reads and completions."""
