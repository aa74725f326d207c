"""The sessions of handshake clients, and the streams that reach them."""
