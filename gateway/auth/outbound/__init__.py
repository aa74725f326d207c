"""The credentials with which the gateway reaches upstreams."""
