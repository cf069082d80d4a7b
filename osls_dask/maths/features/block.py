"""The base class of a feature map's blocks, and the simplest blocks. A block's only state is named arrays."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from enum import Enum, auto
from typing import ClassVar

import numpy as np

CLIP = 1e6  # standardised values stop here, so that no finite input overflows a float32 phase
LIGHT_RIDGE = 1 / 512  # the ridge unit of a block with few features, each of which is informative


class Role(Enum):
    """What a block is for. Code looks a block up by its role, never by its position in the map."""

    KERNEL = auto()  # sees any difference between distributions, and so can see unknown rows
    CLASSIFIER = auto()  # the probabilities of a classifier that the fit trained
    SCORES = auto()  # the probabilities of the user's own classifier
    PROTOTYPES = auto()  # has no features: gives a histogram of the sampled rows' distances to the source
    CONSTANT = auto()  # says that the shares sum to 1


class NoFeatures(ValueError):
    """The requested feature map cannot be built from the pilot sample. Each subclass is one cause."""


@dataclass(frozen=True, eq=False)
class Block(ABC):
    """A group of features that are computed together from a standardised row."""

    kind: ClassVar[str]  # its name in a model file
    role: ClassVar[Role]

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of its features."""

    @abstractmethod
    def fits(self, n_inputs: int) -> bool:
        """Whether the block can be run on rows of `n_inputs` values, of which it may read only the leading ones.

        The back ends' compiled code checks no bounds, and a block may come from a file. So this method must check every
        shape and index.
        """

    def ridge_unit(self, mean_square: float) -> float:
        """The scale that the ridge on these features is multiplied by, given their mean square."""
        return mean_square

    def arrays(self) -> dict[str, np.ndarray]:
        """Return all that defines the block, which is how it is stored and hashed."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True, eq=False)
class LinearBlock(Block):
    """The linear kernel: φ(z) is z itself."""

    kind: ClassVar[str] = "linear"
    role: ClassVar[Role] = Role.KERNEL

    span: np.ndarray  # the start and stop of the slice of inputs

    @property
    def inputs(self) -> slice:
        return slice(int(self.span[0]), int(self.span[1]))

    @property
    def width(self) -> int:
        return self.inputs.stop - self.inputs.start

    def fits(self, n_inputs: int) -> bool:
        return self.span.shape == (2,) and 0 <= self.inputs.start < self.inputs.stop <= n_inputs

    def ridge_unit(self, mean_square: float) -> float:
        return mean_square * min(1, self.width * LIGHT_RIDGE)


@dataclass(frozen=True, eq=False)
class ScoresBlock(LinearBlock):
    """The user's own probabilities, which stand last among the inputs and are not standardised."""

    kind: ClassVar[str] = "scores"
    role: ClassVar[Role] = Role.SCORES

    def ridge_unit(self, mean_square: float) -> float:
        return LIGHT_RIDGE


@dataclass(frozen=True, eq=False)
class ConstantBlock(Block):
    """One feature that is always 1. A solve adds it to finished summaries, so it is never stored or run on rows."""

    kind: ClassVar[str] = "constant"
    role: ClassVar[Role] = Role.CONSTANT

    @property
    def width(self) -> int:
        return 1

    def fits(self, n_inputs: int) -> bool:
        return True

    def ridge_unit(self, mean_square: float) -> float:
        return LIGHT_RIDGE
