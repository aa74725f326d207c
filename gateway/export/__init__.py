"""Writing a gateway's prompts and skills as one client's own files."""
