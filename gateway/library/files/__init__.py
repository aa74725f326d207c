"""Reading a folder: which files are prompts, and what each one says."""
