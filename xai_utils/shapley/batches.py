"""Ask for the masks of many groups in few calls, and in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from xai_utils._support.progress import progress
from xai_utils.shapley.groups import Group

MOST_MASK_ENTRIES = 2**23  # in one call

# From the game of each mask, and the masks (rows, d), to their values.
Evaluate = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class _Piece:
    """Some masks of a design, for some of the games that share it."""

    games: np.ndarray  # (members,)
    units: np.ndarray  # (members, columns)
    design_masks: np.ndarray  # (rows, columns)

    def __len__(self) -> int:
        return len(self.games) * len(self.design_masks)

    def game_of_mask(self) -> np.ndarray:
        return self.games.repeat(len(self.design_masks))

    def masks(self, d: int) -> np.ndarray:
        """(members × rows, d), in each game's own order of the units."""
        column_of_unit = np.zeros((len(self.games), d), int)  # an idle unit may follow any column
        np.put_along_axis(column_of_unit, self.units, np.arange(self.units.shape[1]), axis=1)
        by_row = np.take(self.design_masks, column_of_unit, axis=1)
        return by_row.swapaxes(0, 1).reshape(-1, d)


def play(groups: list[Group], d: int, evaluate: Evaluate, most_rows: int) -> list[np.ndarray]:
    """For each group, (members, 2 pairs): the values of its games at the masks of its design."""
    if not groups:
        return []
    most_rows = min(most_rows, MOST_MASK_ENTRIES // d)
    scores = []
    for batch in progress(_batches(groups, most_rows), "masks"):
        games = np.concatenate([piece.game_of_mask() for piece in batch])
        masks = np.concatenate([piece.masks(d) for piece in batch])
        scores.append(evaluate(games, masks))
    rows = [len(group.games) * len(group.design.masks) for group in groups]
    by_group = np.split(np.concatenate(scores), np.cumsum(rows)[:-1])
    return [own.reshape(len(group.games), -1) for group, own in zip(groups, by_group, strict=True)]


def _batches(groups: list[Group], most_rows: int) -> list[list[_Piece]]:
    batches: list[list[_Piece]] = [[]]
    rows = 0
    for group in groups:
        for piece in _pieces(group, most_rows):
            if rows + len(piece) > most_rows:
                batches.append([])
                rows = 0
            batches[-1].append(piece)
            rows += len(piece)
    return batches


def _pieces(group: Group, most_rows: int) -> Iterator[_Piece]:
    """Several whole games each, or a part of one game that is too large."""
    masks = group.design.masks
    games_at_once = max(1, most_rows // len(masks))
    for first in range(0, len(group.games), games_at_once):
        members = slice(first, first + games_at_once)
        for start in range(0, len(masks), most_rows):
            yield _Piece(
                group.games[members], group.units[members], masks[start : start + most_rows]
            )
