"""The feature map φ: a list of blocks, whose features are concatenated."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from osls_dask.maths.features.block import Block, LinearBlock, Role, ScoresBlock
from osls_dask.maths.features.classifiers import ForestBlock, NetworkBlock
from osls_dask.maths.features.fourier import FourierBlock
from osls_dask.maths.features.landmarks import LANDMARK_KINDS
from osls_dask.maths.features.prototypes import PrototypeBlock

# Every kind of block that a model file can hold.
BLOCK_KINDS: dict[str, type[Block]] = {
    **{block.kind: block for block in (FourierBlock, LinearBlock, ScoresBlock, NetworkBlock, ForestBlock)},
    **LANDMARK_KINDS,
    PrototypeBlock.kind: PrototypeBlock,
}


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """The function from a standardised row of d inputs to D features."""

    n_inputs: int
    blocks: tuple[Block, ...]

    def __post_init__(self) -> None:
        all_fit = all(block.fits(self.n_inputs) for block in self.blocks)
        if not (all_fit and self.with_features and all(block.width for block in self.with_features)):
            raise ValueError("the parts of the feature map do not fit together")

    @property
    def width(self) -> int:
        """The number of features, D."""
        return sum(block.width for block in self.blocks)

    @property
    def with_features(self) -> tuple[Block, ...]:
        """The blocks that every row goes through, which are all but the prototypes."""
        return tuple(block for block in self.blocks if block.role is not Role.PROTOTYPES)

    def find(self, role: Role) -> Block | None:
        """The block with this role, if there is one."""
        return next((block for block in self.blocks if block.role is role), None)

    @property
    def fourier(self) -> FourierBlock | None:
        """The kernel's block, if its features are Fourier features."""
        kernel = self.find(Role.KERNEL)
        return kernel if isinstance(kernel, FourierBlock) else None

    @property
    def prototypes(self) -> PrototypeBlock | None:
        return next((block for block in self.blocks if isinstance(block, PrototypeBlock)), None)

    def places(self) -> list[tuple[Block, slice]]:
        """Each block that has features, with its slice of the D features."""
        places = []
        start = 0
        for block in self.with_features:
            places.append((block, slice(start, start + block.width)))
            start += block.width
        return places

    def features_of(self, blocks: Iterable[Block]) -> np.ndarray:
        """(D,): whether each feature belongs to one of these blocks."""
        chosen = list(blocks)
        return np.repeat([block in chosen for block in self.blocks], [block.width for block in self.blocks])

    def for_open_set(self) -> Self:
        """Drop the network that classifier='auto' puts beside a kernel.

        The network hardly helps in the open set, and would pull the published weightings' shares towards a sum of 1.
        """
        classifier = self.find(Role.CLASSIFIER)
        if self.find(Role.KERNEL) and isinstance(classifier, NetworkBlock) and classifier.units:
            return type(self)(self.n_inputs, tuple(block for block in self.blocks if block is not classifier))
        return self
