"""Change notices and subscriptions."""
