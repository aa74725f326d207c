"""The process of a command: its event loop, its signals and its reloads."""
