"""Cuts a study's images into the batches that an encoder is given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

Output = TypeVar("Output")


@dataclass(eq=False)
class Batching:
    size: int | None = None
    """None for everything in one call, as in training. A lane halves it when memory runs out."""
    padded: bool = False

    def halve(self) -> bool:
        """Returns False if the batches cannot be made smaller."""
        if not self.size or self.size == 1:
            return False
        self.size = (self.size + 1) // 2
        return True

    def split(self, rows: Tensor) -> Iterator[tuple[Tensor, int]]:
        """Each batch, with the number of its rows that are not padding."""
        size = self.size or len(rows)
        for batch in rows.split(size):
            count = len(batch)
            if self.padded and 0 < count < size:
                batch = torch.cat([batch, batch[-1:].expand(size - count, *batch.shape[1:])])
            yield batch, count

    def __call__(self, function: Callable[[Tensor], Output], images: Tensor) -> Output:
        """`function(images)`, in batches. It may return a tensor, or a list, tuple or dictionary of them."""
        batches = list(self.split(images))
        counts = [count for _, count in batches]

        def join(*parts: Tensor) -> Tensor:
            return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])

        joined: Output = tree_map(join, *(function(batch) for batch, _ in batches))
        return joined
