"""What is kept of each request: its audit line, its log line and the console's counts."""
