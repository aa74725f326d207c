"""An upstream's connections: who gets which, when one closes, and what stands in meanwhile."""
