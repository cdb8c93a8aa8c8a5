"""From the numbers of a stored vector to the columns that a network sees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latent_actions.data.parts import Part


@dataclass(frozen=True, eq=False)
class Columns:
    """Each attribute is (D,).

    Attributes:
        sources: The stored number that a column is made from.
        compared: Whether the column is 1 where that number is its `offset`, and 0 elsewhere. So a value that has no
            column gives zeros, and is taken for none that has.
        offsets, scales: Any other column is (number - offset) / scale.
        binary: Whether the column holds only 0 and 1.
    """

    sources: np.ndarray
    compared: np.ndarray
    offsets: np.ndarray
    scales: np.ndarray
    binary: np.ndarray

    @classmethod
    def of(cls, parts: Sequence[Part]) -> "Columns":
        pieces, first = [np.empty((5, 0))], 0
        for part in parts:
            compared = part.kind in ("symbols", "categories")
            sources, offsets = part.categories() if compared else (np.arange(part.width), np.array(part.low or 0))
            spans = np.subtract(part.high or 1, part.low or 0)
            binary = compared or part.kind in ("flags", "one-hot")
            pieces.append(
                np.array(np.broadcast_arrays(first + sources, compared, offsets, spans + (spans == 0), binary))
            )
            first += part.width
        types = (np.int64, bool, np.float32, np.float32, bool)
        return cls(*(row.astype(kind) for row, kind in zip(np.concatenate(pieces, 1), types, strict=True)))

    def __len__(self) -> int:
        return len(self.sources)

    def stored(self, values: np.ndarray) -> np.ndarray:
        """(N, D) columns as the numbers that they come from. Among one-hot columns the greatest counts."""
        numbers = np.where(self.compared, self.offsets, values * self.scales + self.offsets)
        ranked = np.lexsort((values, np.broadcast_to(self.sources, values.shape)))
        return np.take_along_axis(numbers, ranked[:, np.bincount(self.sources).cumsum() - 1], 1)
