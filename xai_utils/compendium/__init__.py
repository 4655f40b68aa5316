"""Chapters, their claims, and the runner that executes them."""
