"""What each backend lists, who owns a name, and the merged list."""
