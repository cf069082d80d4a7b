"""The feature map φ: a scaling of the columns, then a list of blocks whose features stand side by side."""

import hashlib
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np

CLIP = 1e6  # standardised values stop here, so that no finite input overflows a float32 phase
TILE_BASES = 8  # u_1..u_4, then v_1..v_4
TILE_FEATURES = 64  # a cosine and a sine for each of the 32 frequencies u_a ± v_b


@dataclass(frozen=True, eq=False)
class Scaling:
    """z = clip((x − centre) / scale, ±CLIP), column by column."""

    centre: np.ndarray  # (d,)
    scale: np.ndarray  # (d,)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.clip((rows - self.centre) / self.scale, -CLIP, CLIP)


@dataclass(frozen=True, eq=False)
class FourierBlock:
    """Random Fourier features √(2/D) [cos ω·z …, sin ω·z …], with the frequencies ω = u_a ± v_b.

    By angle addition, the 64 features of a tile follow from the sines and cosines of its 8 base frequencies.
    """

    kind: ClassVar[str] = "fourier"

    bases: np.ndarray  # (tiles, 8, d), in radians per standardised unit

    @property
    def width(self) -> int:
        return len(self.bases) * TILE_FEATURES

    @property
    def scale(self) -> float:
        """The factor that gives the block's features a norm of 1."""
        return (2 / self.width) ** 0.5

    @property
    def frequencies(self) -> np.ndarray:
        """The (D/2, d) frequencies in the features' order: by tile, then a, then b, then + before −."""
        u, v = self.bases[:, :4, None], self.bases[:, None, 4:]
        return np.stack([u + v, u - v], axis=3).reshape(self.width // 2, -1)


Block = FourierBlock
BLOCK_KINDS: dict[str, type[Block]] = {FourierBlock.kind: FourierBlock}


def arrays_of(part: Scaling | Block) -> dict[str, np.ndarray]:
    """Every part of a feature map is nothing but named arrays, which is how it is stored and hashed."""
    return {entry.name: getattr(part, entry.name) for entry in fields(part)}


@dataclass(frozen=True, eq=False)
class FeatureMap:
    scaling: Scaling
    blocks: tuple[Block, ...]

    def __post_init__(self) -> None:
        # The compiled kernels check no bounds, and a map may come from a file.
        fitting = all(block.bases.shape[1:] == (TILE_BASES, self.n_inputs) and block.width for block in self.blocks)
        if not (self.blocks and fitting and (self.scaling.scale > 0).all()):
            raise ValueError("the parts of the feature map do not fit together")

    @property
    def n_inputs(self) -> int:
        return len(self.scaling.centre)

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    @property
    def fingerprint(self) -> str:
        """Equal for two maps only if they give the same features."""
        digest = hashlib.sha256(" ".join(block.kind for block in self.blocks).encode())
        parts: list[Scaling | Block] = [self.scaling, *self.blocks]
        for part in parts:
            for name, array in arrays_of(part).items():
                digest.update(f"{name}{array.shape}".encode() + array.astype("<f8").tobytes())
        return digest.hexdigest()
