"""Splits a study's images into the batches that an encoder receives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils._pytree import tree_map


@dataclass(eq=False)
class Batching:
    """An adjustable batch size. If `padded` is set, the last batch is padded to the full size."""

    size: int | None = None
    """The batch size, or None for a single batch, as in training. A lane halves it if memory runs out."""
    padded: bool = False

    def halve(self) -> bool:
        """Halves the batch size, or returns False if it cannot be made smaller."""
        if not self.size or self.size == 1:
            return False
        self.size = (self.size + 1) // 2
        return True

    def split(self, rows: Tensor) -> Iterator[tuple[Tensor, int]]:
        """Yields each batch, with the number of its rows that are not padding."""
        size = self.size or len(rows)
        for batch in rows.split(size):
            count = len(batch)
            if self.padded and 0 < count < size:
                batch = torch.cat([batch, batch[-1:].expand(size - count, *batch.shape[1:])])
            yield batch, count

    def __call__[Result](self, function: Callable[[Tensor], Result], images: Tensor) -> Result:
        """Computes `function(images)` in batches.

        The function may return a tensor or a container of tensors.
        """
        batches = list(self.split(images))
        counts = [count for _, count in batches]

        def join(*parts: Tensor) -> Tensor:
            return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])

        joined: Result = tree_map(join, *(function(batch) for batch, _ in batches))
        return joined
