"""Randomness that follows a case's content, so that its batch and position do not matter."""

import hashlib

import numpy as np

SEED_BYTES = 16


def case_rng(case: np.ndarray, seed: int, purpose: str) -> np.random.Generator:
    """Each purpose has a stream of its own."""
    digest = hashlib.sha256(case.astype(np.float32).tobytes() + f"{seed} {purpose}".encode())
    return np.random.default_rng(int.from_bytes(digest.digest()[:SEED_BYTES]))
