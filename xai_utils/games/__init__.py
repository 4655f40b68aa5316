"""Units, the ways to remove them, and the game that joins them with a model."""
