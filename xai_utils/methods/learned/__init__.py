"""Explainers that are trained once and then answer in one pass: VIBI, L2X and REAL-X."""
