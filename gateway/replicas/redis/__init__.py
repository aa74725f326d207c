"""Replicas that share a Redis or Valkey server."""
