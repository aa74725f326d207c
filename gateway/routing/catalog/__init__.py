"""What each backend lists, and the merged list."""
