"""Bundled data, and files as people save them."""
