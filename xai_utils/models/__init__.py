"""Calling any model, what its output means, and our own networks with their training."""
