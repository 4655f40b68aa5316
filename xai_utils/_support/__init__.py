"""Plumbing that every layer shares: checks, the cache, devices, parallel work and progress."""
