"""LRP and DeepLIFT: one backward pass with altered slopes."""
