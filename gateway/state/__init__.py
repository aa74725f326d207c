"""State that outlives a process or is shared between replicas."""
