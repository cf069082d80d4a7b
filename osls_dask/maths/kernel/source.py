"""What a solve needs from the model alone. Each part is computed once, however many groups follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from osls_dask.maths.features.block import Block, ConstantBlock, LinearBlock, Role
from osls_dask.maths.features.feature_map import FeatureMap
from osls_dask.maths.kernel.confusion import Confusion, find_confusion
from osls_dask.maths.published import ROUNDING_RIDGE, delta_min
from osls_dask.maths.summaries.folds import SourceFold, split
from osls_dask.maths.summaries.key_summary import KeySummary, is_pooled, summaries_bytes
from osls_dask.maths.summaries.moments import mixed_covariance
from osls_dask.maths.summaries.symmetric import Symmetric, add_outer

LEAST_CLASS_SAMPLE = 8  # below this, a class's two samples are pooled and it is not cross-fitted
# The ridge is RIDGE at RIDGE_ROWS sampled rows, and falls with their power RIDGE_DECAY. See docs/method.md.
RIDGE = 0.08
RIDGE_ROWS = 4000
RIDGE_DECAY = 0.75
LEAST_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class PreparedSource:
    """The classes' summaries in the features that a solve uses, and what follows from them."""

    classes: Sequence[KeySummary]
    feature_map: FeatureMap  # the blocks of those features
    class_std: np.ndarray  # (d,): each standardised column's deviation within a class
    set_aside: np.ndarray | float = 0  # (c,): rows set aside to learn the feature map, per row in a class's summary
    chosen_ridge: float | None = None  # the user's λ

    @classmethod
    def prepare(
        cls,
        classes: Sequence[KeySummary],
        feature_map: FeatureMap,
        class_std: np.ndarray,
        closed_set: bool,
        set_aside: np.ndarray | float = 0,
    ) -> Self:
        """Prepare a model's summaries, feature map and within-class standard deviations for the closed or open set."""
        source = cls(classes, feature_map, class_std, set_aside)
        if not closed_set:
            return source.select(feature_map.for_open_set().blocks)
        # Σ α = 1 is one more equation, which a constant feature supplies. V needs it when a binary classifier gives one
        # score, and with the linear kernel, whose centred class means leave V close to singular.
        if source.is_beyond_features:
            return source
        kinds = [block.kind for block in feature_map.blocks]
        if feature_map.width < len(classes) or kinds == [LinearBlock.kind]:
            with_constant = replace(feature_map, blocks=(*feature_map.blocks, ConstantBlock()))
            return cls([summary.with_constant() for summary in classes], with_constant, class_std, set_aside)
        return source

    def select(self, blocks: Sequence[Block]) -> Self:
        """Keep only the features of some of its blocks."""
        kept = self.feature_map.features_of(blocks)
        if kept.all():
            return self
        classes = [summary.select(kept) for summary in self.classes]
        return type(self)(classes, replace(self.feature_map, blocks=tuple(blocks)), self.class_std, self.set_aside)

    @property
    def row_features(self) -> FeatureMap:
        """The features that a pass must compute from a target's rows, which are all but a constant."""
        blocks = tuple(block for block in self.feature_map.blocks if block.role is not Role.CONSTANT)
        return replace(self.feature_map, blocks=blocks)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def width(self) -> int:
        return self.feature_map.width

    @property
    def is_beyond_features(self) -> bool:
        """Whether there are more classes than the features can tell apart, and prototypes to do it for them."""
        return self.feature_map.prototypes is not None and self.n_classes > self.width

    @cached_property
    def even_shares(self) -> np.ndarray:
        return np.full(self.n_classes, 1 / self.n_classes)

    @cached_property
    def class_rows(self) -> np.ndarray:
        """n_i, (c,)."""
        return np.array([summary.count for summary in self.classes], float)

    def classes_under(self, rows: int) -> list[int]:
        """The indices of the classes with fewer than `rows` source rows, counting those set aside."""
        return np.flatnonzero(np.round(self.class_rows * (1 + self.set_aside)) < rows).tolist()

    @cached_property
    def own_shares(self) -> np.ndarray:
        """The classes' shares of the source, (c,)."""
        masses = np.array([summary.mass for summary in self.classes], float)
        return masses / masses.sum()

    @cached_property
    def class_samples(self) -> np.ndarray:
        """The number of sampled rows behind each class's covariances, (c,)."""
        return np.array([summary.sampled for summary in self.classes], float)

    @cached_property
    def tiny_classes(self) -> list[int]:
        """The indices of the classes with too few rows to be cross-fitted."""
        return [index for index, summary in enumerate(self.classes) if not summary.can_split(LEAST_CLASS_SAMPLE)]

    @cached_property
    def profiles(self) -> list[np.ndarray]:
        """Each class's quantiles of the inputs, (d, 32). Classes that share a covariance also share their quantiles."""
        if is_pooled(self.classes):
            return [self.classes[0].profile_or_centre(len(self.class_std))] * self.n_classes
        return [summary.profile_or_centre(len(self.class_std)) for summary in self.classes]

    @property
    def distinct_profiles(self) -> list[np.ndarray]:
        return self.profiles[:1] if is_pooled(self.classes) else self.profiles

    @cached_property
    def means(self) -> np.ndarray:
        """V, (D, c)."""
        return np.stack([summary.mean for summary in self.classes], axis=1)

    @cached_property
    def span(self) -> np.ndarray:
        """An orthonormal basis of V's columns, (D, rank)."""
        return linalg.orth(self.means)

    @cached_property
    def delta_min(self) -> float:
        return delta_min(self.means)

    @cached_property
    def folds(self) -> list[SourceFold]:
        by_class = [split(summary, LEAST_CLASS_SAMPLE) for summary in self.classes]
        return [SourceFold(classes) for classes in zip(*by_class, strict=True)]

    @cached_property
    def ridge_part(self) -> float:
        """The ridge as a multiple of `ridge_units`. It shrinks as the samples grow.

        The features' covariance is close to singular, and its small eigenvalues are sampling noise.
        """
        rows = float(np.median(self.class_samples)) * self.n_classes
        return max(RIDGE * (RIDGE_ROWS / rows) ** RIDGE_DECAY, LEAST_RIDGE)

    @cached_property
    def ridge_units(self) -> np.ndarray:
        """(D,): the scale of each feature's ridge, which is about its block's mean eigenvalue."""
        squares = self.folds[0].even_second_moment.diagonal
        units = np.empty(self.width)
        for block, place in self.feature_map.places():
            units[place] = block.ridge_unit(squares[place].mean() or 1.0)
        return units

    @property
    def ridges(self) -> np.ndarray:
        """Each feature's λ, (D,)."""
        is_automatic = self.chosen_ridge is None
        return self.ridge_part * self.ridge_units if is_automatic else np.full(self.width, self.chosen_ridge)

    def ridge_beside(self, second_moments: Sequence[Symmetric]) -> Symmetric:
        """The diagonal matrix that is added to a covariance before it is inverted.

        Unbounded features of far rows can be so large that the rounding of these moments would outweigh the ridge.
        """
        rounding = ROUNDING_RIDGE * max(moment.trace for moment in second_moments)
        return Symmetric.diagonal_of(self.ridges + rounding)

    @cached_property
    def even_weighted_means(self) -> list[np.ndarray]:
        """Each fold's Σ_α⁻¹ V at even shares, (D, c)."""
        added = self.ridge_beside([fold.even_second_moment for fold in self.folds])
        return [(fold.even_covariance + added).factor().solve(fold.fitting_means) for fold in self.folds]

    @cached_property
    def visibility(self) -> np.ndarray:
        """(c,): the part of each class that the others cannot imitate, and so would be seen as new if it were left out.

        At even shares, the least-squares probability of class k is g_k(x) = μ_kᵀ S_even⁻¹ φ(x) / c. This is the mean of
        g_k over rows of class k that it was not fitted to. A lone class has no others, and a visibility of 1.
        """
        ridge = self.ridge_beside([fold.even_second_moment for fold in self.folds])
        weights = [(fold.even_second_moment + ridge).factor().solve(fold.fitting_means) for fold in self.folds]
        recalls = [(w * fold.means).sum(axis=0) for w, fold in zip(weights, self.folds, strict=True)]
        return np.asarray(np.clip(np.mean(recalls, axis=0) / self.n_classes, 0, 1))

    @cached_property
    def confusion(self) -> Confusion:
        return find_confusion(self.folds, self.even_weighted_means, self.class_rows)

    def mix_covariances(self, weights: np.ndarray) -> np.ndarray:
        """Σ w_i Σ_i, (D, D), where Σ_i is of both of a class's samples together."""
        samples = [sample for summary in self.classes for sample in summary.samples]
        parts = np.reshape([sample.weight for sample in samples], (-1, 2))
        parts = parts / parts.sum(axis=1, keepdims=True)
        gaps = np.stack([summary.samples[0].mean - summary.samples[1].mean for summary in self.classes], axis=1)
        within = mixed_covariance(samples, (parts * weights[:, None]).ravel())
        return np.asarray(Symmetric(add_outer(within.packed, gaps, weights * parts.prod(axis=1))))

    def mixture(self, shares: np.ndarray) -> np.ndarray:
        """The (c,) known shares, scaled to sum to 1; even shares if there are next to none."""
        return (shares + 1e-6 * self.even_shares) / (shares.sum() + 1e-6)

    def __sizeof__(self) -> int:
        return summaries_bytes(self.classes)
