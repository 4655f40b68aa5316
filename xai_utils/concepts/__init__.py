"""Concept-based explanations: completeness, ConceptSHAP, discovery, TCAV and ACE."""

from xai_utils.concepts.cav import ace, tcav
from xai_utils.concepts.decoding import ConceptSHAP, completeness, concept_shap, scores
from xai_utils.concepts.discovery import discover, kmeans, pca, random_directions, strong_clusters
from xai_utils.concepts.layers import Split, split
from xai_utils.concepts.patches import Patch, nearest_patches

__all__ = [
    "ConceptSHAP", "Patch", "Split", "ace", "completeness", "concept_shap", "discover", "kmeans",
    "nearest_patches", "pca", "random_directions", "scores", "split", "strong_clusters", "tcav",
]  # fmt: skip
