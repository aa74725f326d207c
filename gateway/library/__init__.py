"""An upstream that is a folder or a git repository of prompt and skill files."""
