"""Reading the servers in a file that was written for an MCP client."""
