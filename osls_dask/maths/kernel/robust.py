"""The `robust` weighting, which ignores the directions in which the target exceeds the source, and its intervals.

For a row f of M, unknown rows add a bias α_0 E_N f, whose square is at most α_0 fᵀ (S_Q − S_P) f. So the target's
excess second moment, where it passes a threshold, is added to the covariance that M is optimal for.

Arrays of errors and biases have c + 1 entries, with the unknown share last.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from osls_dask.maths.estimate import Estimate
from osls_dask.maths.features.block import Role
from osls_dask.maths.kernel.equations import Equations, Noise, Projection
from osls_dask.maths.kernel.problem import FLOOR, Fold, Problem
from osls_dask.maths.kernel.spectrum import Growth, Spectrum, probes
from osls_dask.maths.published import matrix_power
from osls_dask.maths.summaries.moments import mixed_covariance, mixed_second_moment
from osls_dask.maths.summaries.symmetric import Symmetric

# In units of the excess that chance alone gives. A lower threshold removes more bias and adds more noise.
THRESHOLDS = (6.0, 3.5, 2.0, 1.0, 0.5, 0.25)
TYPICAL_THRESHOLD = 2  # an index into THRESHOLDS. Its noise is the temperature of the softmax over thresholds
EVIDENCE = 3.0  # standard errors by which the highest threshold must find an unknown share for the others to be used
# The standard errors that a threshold's change to a share must pass to count. Bias mostly adds to a share.
DOWNWARD_EVIDENCE = 2.0
UPWARD_EVIDENCE = 5.0
NOISE_BUDGET = 0.1  # a threshold loses weight when its added noise exceeds this fraction of the unknown share
CLOSED_RIDGES = (1, 10, 100)  # multiples of the kernel's ridge to choose among
# A small target's Krylov subspace grows for STEPS steps, or QUIET_STEPS if no excess is found. The pole is 1 + POLE ×
# the highest threshold: a lower pole cannot separate unknown rows near a class from sampling noise.
STEPS = 8
QUIET_STEPS = 4
POLE = 3.0
PROBES = 16  # random vectors for the trace estimate in `_free_directions`

LEAK = 0.25  # the part of its bound that the bias from undetected excess typically reaches, in simulations
OVERCOUNT = 0.1  # bias hides unknown rows far more than it invents them: at most this part of the share is invented


class Pencil(NamedTuple):
    """One fold's eigenproblem (S_Q − S_P) u = w B u, where B = S_P + FLOOR S_even + ridge."""

    excess: Symmetric  # S_Q − S_P
    base: Symmetric  # B
    means: np.ndarray  # V, (D, c)

    @classmethod
    def pose(cls, problem: Problem, fold: Fold, shares: np.ndarray) -> Self:
        """Set up the eigenproblem at the (c,) known shares."""
        known = mixed_second_moment(fold.source.fitting, shares)
        # A target too small to split cannot be cross-fitted, and M would cancel its own rows. So take no excess.
        excess = fold.target_second_moment - known if problem.target.can_split(1) else 0.0 * known
        base = Symmetric.sum_of((1, known), (FLOOR, fold.source.even_second_moment), (1, problem.ridge))
        return cls(excess, base, fold.source.fitting_means)

    def whole(self) -> "Excess":
        """Find all D solutions."""
        return self._with(Spectrum.whole(self.excess, self.base))

    def in_subspace(self, highest: float, may_be_quiet: bool) -> "Excess":
        """Solve in a Krylov subspace grown from V. If `may_be_quiet`, stop early when no w exceeds `highest`."""
        growth = Growth(1 + POLE * highest, STEPS, QUIET_STEPS if may_be_quiet else 0, highest)
        return self._with(Spectrum.seen_by(self.excess, self.base, self.means, growth))

    def _with(self, spectrum: Spectrum) -> "Excess":
        return Excess(self.base, spectrum, spectrum.vectors.T @ self.means)


class Excess(NamedTuple):
    """The solutions of a `Pencil`, with uᵀ B u = 1."""

    base: Symmetric  # B
    spectrum: Spectrum
    means: np.ndarray  # Uᵀ V, (k, c)

    def weighted_means(self, threshold: float, gain: float) -> np.ndarray:
        """Σ⁻¹ V for Σ = B + gain Σ (w − t)₊ (B u)(B u)ᵀ, which is diagonal in this basis."""
        variances = 1 + gain * np.maximum(self.spectrum.values - threshold, 0)
        return self.spectrum.vectors @ (self.means / variances[:, None])


@dataclass(frozen=True, eq=False)
class RobustShares:
    """What the robust weighting found, and what it chose on the way."""

    projection: Projection
    noise: Noise  # at the projection's shares
    excesses: list[Excess]  # each fold's
    threshold: float
    gain: float


@dataclass(eq=False)
class RobustWeighting:
    """A target's excess over the source, from which follow the shares for the open set or the closed one."""

    problem: Problem
    first_shares: np.ndarray  # (c,): a rough estimate
    pencils: list[Pencil]  # each fold's
    excesses: list[Excess]  # the pencils' solutions, which are extended later if needed
    is_whole: bool  # whether all D solutions were found, rather than a subspace
    thresholds: np.ndarray
    gain: float

    @classmethod
    def find_excess(cls, problem: Problem) -> Self:
        """Take steps 1 and 2 of "The robust weighting" in docs/method.md, which are most of a solve's cost."""
        first_shares = _first_estimate(problem)
        # The first estimate tends to overstate the unknown share, so halve that share.
        shares = problem.source.mixture(first_shares) * (1 + first_shares.sum()) / 2
        pencils = [Pencil.pose(problem, fold, shares) for fold in problem.folds]
        is_whole = not (problem.uses_subspace and Spectrum.has_subspace(problem.width, len(shares), STEPS))
        excesses = [pencil.whole() for pencil in pencils if is_whole]
        # The effective sample size of one fold's second moments. It is also the gain: with more rows, variance matters
        # less against bias.
        effective_rows = 0.5 / (1 / problem.target.sampled + (shares**2 / problem.source.class_samples).sum())
        chance_excess = (max(_free_directions(problem, pencils[0], excesses), 1) / effective_rows) ** 0.5
        thresholds = np.array(THRESHOLDS) * chance_excess
        excesses = excesses or [pencil.in_subspace(thresholds[0], may_be_quiet=True) for pencil in pencils]
        return cls(problem, first_shares, pencils, excesses, is_whole, thresholds, effective_rows)

    def open_set(self) -> RobustShares:
        """Find the shares at the highest threshold; or, if that finds unknown rows, at each class's own blend."""
        noise = Noise(self.problem, self.first_shares)
        highest, *lower = self.thresholds
        cautious = _project_in_own_metric(self._equations_at(highest), noise, closed_set=False)
        # Low thresholds mistake a slight change in a class's shape for unknown rows, so they are used only once the
        # highest threshold has found unknown rows.
        unprojected_unknown = 1 + cautious.sensitivity[-1] @ cautious.equations.observed
        if unprojected_unknown <= EVIDENCE * cautious.deviations(noise)[-1]:
            return self._finish(cautious, highest)
        for index, excess in enumerate(self.excesses):
            if not self.is_whole and excess.spectrum.values.max() < highest:  # its subspace stopped growing early
                self.excesses[index] = self.pencils[index].in_subspace(highest, may_be_quiet=False)
        choices = [cautious.equations, *map(self._equations_at, lower)]
        choices = [equations.normalised() for equations in choices]
        cautious_noise = Noise(self.problem, cautious.shares)
        weights = _weigh_thresholds(choices, cautious.shares, unprojected_unknown, cautious_noise)
        blended = _project_in_own_metric(Equations.blend(choices, weights), noise, closed_set=False)
        return self._finish(blended, self.thresholds @ weights.mean(axis=1))

    def closed_set(self) -> RobustShares:
        """Find the shares with the optimal M, since with nothing unknown there is no bias to remove.

        Beside a good classifier the kernel's features add more noise than they remove, so their ridge is the one that
        does best out of sample.
        """
        problem = self.problem
        source = problem.source
        shares = source.mixture(self.first_shares)
        noise = Noise(problem, shares)
        covariances = [mixed_covariance(fold.fitting, shares + FLOOR * source.even_shares) for fold in source.folds]
        kernels = [block for block in source.feature_map.blocks if block.role is Role.KERNEL]
        kernel_ridge = Symmetric.diagonal_of(problem.ridge.diagonal * source.feature_map.features_of(kernels))
        choices = []
        for multiple in CLOSED_RIDGES:
            ridged = [covariance + (multiple - 1) * kernel_ridge for covariance in covariances]
            choices.append(_project_in_own_metric(Equations.from_covariances(problem, ridged), noise, closed_set=True))
        if not self.is_whole and any(one.spectrum.values.max() > self.thresholds[0] for one in self.excesses):
            # The intervals must allow for that excess, and this M lies outside the subspace that was grown for it.
            self.excesses = [pencil.whole() for pencil in self.pencils]
            self.is_whole = True
        steadiest = min(choices, key=lambda choice: choice.deviations(noise).sum())
        return self._finish(steadiest, np.inf)

    def _equations_at(self, threshold: float) -> Equations:
        weighted_means = [excess.weighted_means(threshold, self.gain) for excess in self.excesses]
        return Equations.cross_fitted(self.problem, weighted_means)

    def _finish(self, projection: Projection, threshold: float) -> RobustShares:
        """Project once more, with the noise at the shares that were found."""
        noise = Noise(self.problem, projection.shares)
        final = _project_in_own_metric(projection.equations, noise, projection.closed_set)
        if np.abs(final.shares - projection.shares).max() > 1e-9:  # the shares move only if a constraint is active
            noise = Noise(self.problem, final.shares)
        return RobustShares(final, noise, self.excesses, threshold, self.gain)


def _free_directions(problem: Problem, pencil: Pencil, whole_excesses: list[Excess]) -> float:
    """Count the directions that the ridge does not dominate: D less the trace of ridge B⁻¹."""
    width = problem.width
    ridge = problem.ridge.diagonal
    if whole_excesses:
        return float(width - np.mean([ridge @ (one.spectrum.vectors**2).sum(axis=1) for one in whole_excesses]))
    # The folds' B differ by chance alone, so one stands for both.
    whitened = pencil.base.factor().whiten(np.sqrt(ridge)[:, None] * probes(width, PROBES))
    return float(width - (whitened**2).sum())


def _first_estimate(problem: Problem) -> np.ndarray:
    """The (c,) shares with S_Q in the place of Σ_α, which needs no shares."""
    of_target = float(problem.target.can_split(1))
    covariances = [
        Symmetric.sum_of((of_target, fold.target_second_moment), (FLOOR, fold.source.even_second_moment))
        for fold in problem.folds
    ]
    equations = Equations.from_covariances(problem, covariances)
    return _project_in_own_metric(equations, Noise(problem, problem.source.even_shares), closed_set=False).shares


def _project_in_own_metric(equations: Equations, noise: Noise, closed_set: bool) -> Projection:
    """Project in the Mahalanobis metric of the estimate, so that uncertain shares move more than certain ones."""
    return Projection.solve(equations, matrix_power(noise.covariance(equations), -0.5), closed_set)


def _weigh_thresholds(choices: list[Equations], shares: np.ndarray, unknown: float, noise: Noise) -> np.ndarray:
    """Give (thresholds, c) weights. Each class has its own, since unknown rows bias only the classes near them.

    A threshold's merit is how far it moves the share from the highest one's, less what its added noise could explain.
    """
    residuals = np.array([equations.observed - equations.response @ shares for equations in choices])
    moves = residuals - residuals[0]
    deviations = np.array([noise.of_difference(equations, choices[0]) for equations in choices])
    merits = np.maximum(-moves - DOWNWARD_EVIDENCE * deviations, moves - UPWARD_EVIDENCE * deviations)
    # A bias is a small fraction of the unknown share, so penalise thresholds whose noise is not small beside that
    # share.
    doubts = (np.linalg.norm(deviations, axis=1, keepdims=True) / (NOISE_BUDGET * unknown)) ** 2
    logits = merits / (deviations[TYPICAL_THRESHOLD] + 1e-12) - doubts
    weights = np.exp(logits - logits.max(axis=0))
    return weights / weights.sum(axis=0)


def sampling_estimate(projection: Projection, noise: Noise) -> Estimate:
    """Measure the shares' errors with no allowance for bias."""
    return Estimate.unbiased(np.append(projection.shares, projection.unknown), projection.covariance(noise))


def robust_estimate(problem: Problem, robust: RobustShares) -> Estimate:
    """Measure the shares' errors, allowing for bias from unknown rows."""
    sampling = sampling_estimate(robust.projection, robust.noise)
    deviations = sampling.above
    bias_above = np.hypot(_leak(robust), _misfit_bias(problem, robust))
    bias_below = bias_above.copy()
    bias_below[-1] = min(bias_above[-1], OVERCOUNT * robust.projection.unknown)
    return sampling._replace(below=np.hypot(deviations, bias_below), above=np.hypot(deviations, bias_above))


def _leak(robust: RobustShares) -> np.ndarray:
    """The squared bias is at most α_0 times the excess left along M, and an excess of about 1/gain goes unnoticed."""
    n_classes = len(robust.projection.shares)
    # What the unknown share loses is spread over the classes.
    spread_over = np.append(np.full(n_classes, n_classes), 1)
    return LEAK * np.sqrt(robust.projection.unknown / robust.gain / spread_over)


def _misfit_bias(problem: Problem, robust: RobustShares) -> np.ndarray:
    """Estimate the bias from the part of the target's misfit that M mistakes for the classes.

    Only the other part, the residual, can be observed. Suppose that along each eigenvector the hidden part is about as
    large as the residual, with a random sign. This gives a regression's sandwich estimate which, unlike sampling error,
    does not shrink as rows are added.
    """
    projection = robust.projection
    squared_biases = []
    for fold, excess, m in zip(problem.folds, robust.excesses, projection.equations.matrices, strict=True):
        directions = excess.spectrum.vectors
        loadings = ((excess.base @ (projection.sensitivity @ m).T).T @ directions) ** 2
        residual = directions.T @ (fold.target.mean - fold.source.means @ projection.shares)
        chance = fold.residual_covariance(projection.shares).forms(directions)
        # Sampling error is counted elsewhere, so keep only what lies two standard errors above it.
        standard_error = np.sqrt(2 * loadings**2 @ chance**2)
        squared_biases.append(loadings @ (residual**2 - chance) - 2 * standard_error)
    return np.sqrt(np.maximum(np.mean(squared_biases, axis=0), 0))
