"""The HTTP server, and the Streamable HTTP transport."""
