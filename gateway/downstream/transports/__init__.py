"""The ways in which clients reach the gateway."""
