"""Games with equally many live units share a design, each under its own order of the units."""

from dataclasses import dataclass

import numpy as np

from xai_utils.shapley.design import Design, cached_design

# Larger counts are rounded to so many binary digits, so that more games share a design.
EXACT_UP_TO = 64
BINARY_DIGITS = 4


@dataclass(frozen=True)
class Group:
    design: Design
    games: np.ndarray  # (members,): their indices among all games
    units: np.ndarray  # (members, columns): the unit that each column of the design stands for

    @property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Indexes an array (all games, d) in the layout of `units`."""
        return self.games[:, None], self.units


def rounding_step(counts: np.ndarray) -> np.ndarray:
    """The power of two that leaves each count BINARY_DIGITS digits."""
    _, digits = np.frexp(counts)
    return 2 ** np.maximum(digits - BINARY_DIGITS, 0)


def design_columns(live: np.ndarray) -> np.ndarray:
    """How many columns each game's design has: its live units, made up with a few idle ones."""
    counts = live.sum(axis=-1)
    step = np.where(counts <= EXACT_UP_TO, 1, rounding_step(counts))
    rounded_up = step * np.ceil(counts / step).astype(int)
    return np.minimum(rounded_up, live.shape[-1])


def pairs_available(columns: np.ndarray) -> np.ndarray:
    """All pairs of masks over so many columns, up to more than any budget. None without any."""
    return np.floor(2.0 ** (np.minimum(columns, 50) - 1)).astype(int)


def form_groups(
    live: np.ndarray, shuffles: np.ndarray, pairs: np.ndarray, for_averaging: bool
) -> list[Group]:
    """Group all games that have a live unit.

    Args:
        live: (games, d): the units that can matter.
        shuffles: (games, d): a random order of the units for each game.
        pairs: (games,): how many pairs of masks each game gets.
        for_averaging: See `make_design`.
    """
    is_idle = ~np.take_along_axis(live, shuffles, axis=1)
    live_first = np.take_along_axis(shuffles, is_idle.argsort(axis=1, kind="stable"), axis=1)
    columns = design_columns(live)
    groups = []
    for width, length in sorted(set(zip(columns.tolist(), pairs.tolist(), strict=True))):
        if width:
            games = np.flatnonzero((columns == width) & (pairs == length))
            design = cached_design(width, length, for_averaging)
            groups.append(Group(design, games, live_first[games, :width]))
    return groups


def without_idle_units(values: np.ndarray, live: np.ndarray) -> np.ndarray:
    """Idle units that made up a design's number hand what they got back to the live ones."""
    stray = np.where(live, 0, values).sum(axis=-1, keepdims=True)
    live_count = live.sum(axis=-1, keepdims=True).clip(min=1)
    return np.where(live, values + stray / live_count, 0)
