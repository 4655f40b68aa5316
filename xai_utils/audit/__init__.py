"""A reader's own model: the set-up, the advice and the report."""
