"""`explain`, with its removal, gradient, propagation and learned methods."""
