"""A mixture of Student's t components and a broad background. Schwarz's criterion (BIC) sets their number."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from osls_dask.maths.summaries.k_means import nearest_centres, renumbered, squared_distances
from osls_dask.maths.unknown.joining import shrunk
from osls_dask.maths.unknown.space import RESOLUTION

FREEDOM = 4.0  # degrees of freedom of every component: tails as heavy as real classes', at little cost if normal
BACKGROUND_WIDTHS = (1.0, 3.0, 9.0)  # as multiples of the sample's deviation about the known classes' centre
LEAST_BACKGROUND = 3.0  # deviations; a narrower one would pass for a cluster that lies on a known class
NEGLIGIBLE = 1e-3  # a row with a smaller responsibility is ignored when a component is tested
TRIED_SEEDS = 16  # for each component
MOST_COMPONENTS = 28
LEAST_ROWS = 8  # of a component
FIRST_STEPS = 6  # of EM, before any component is dropped
LATER_STEPS = 3  # after each round of dropping


@dataclass(frozen=True, eq=False)
class Mixture:
    """K components in q coordinates. The last few are the background, of which only the weights are learnt."""

    weights: np.ndarray  # (K,)
    means: np.ndarray  # (K, q)
    covariances: np.ndarray  # (K, q, q): their scale matrices

    @classmethod
    def fit(cls, points: np.ndarray, counts: np.ndarray, centre: np.ndarray) -> Self:
        """Start with too many components, and drop those that do not pay for their parameters.

        The (n, q) points have the (n,) weights `counts`, in rows. The background is centred on the (q,) `centre`.
        """
        mixture = cls._of_pieces(points, counts, centre)._improved(points, counts, FIRST_STEPS)
        while simpler := mixture._simplified(points, counts):
            mixture = simpler._improved(points, counts, LATER_STEPS)
        return mixture

    @property
    def size(self) -> int:
        """The number of components, without the background."""
        return len(self.weights) - len(BACKGROUND_WIDTHS)

    def memberships(self, points: np.ndarray) -> np.ndarray:
        """The (n, K) responsibilities: the probability that each of (n, q) points is from each component."""
        return special.softmax(self._log_densities(self._squares(points)), axis=1)

    @classmethod
    def _of_pieces(cls, points: np.ndarray, counts: np.ndarray, centre: np.ndarray) -> Self:
        n_pieces = int(np.clip(counts.sum() / (2 * LEAST_ROWS), 1, MOST_COMPONENTS))
        pieces = renumbered(nearest_centres(points, _seeds(points, counts, n_pieces)))
        shares = np.eye(pieces.max() + 1)[pieces] * counts[:, None]
        means, covariances = _moments(points, shares, shares)
        squares = np.quantile(((points - centre) ** 2).mean(axis=1), 0.5, weights=counts, method="inverted_cdf")
        ball = max(squares, LEAST_BACKGROUND**2) * np.eye(len(centre))
        weights = np.append(shares.sum(axis=0), np.full(len(BACKGROUND_WIDTHS), counts.sum() / 100))
        return cls(
            weights / weights.sum(),
            np.vstack([means, *[centre] * len(BACKGROUND_WIDTHS)]),
            np.concatenate([covariances, [width**2 * ball for width in BACKGROUND_WIDTHS]]),
        )

    def _squares(self, points: np.ndarray) -> np.ndarray:
        """Mahalanobis's squared distances, (n, K)."""
        roots = np.linalg.inv(np.linalg.cholesky(self.covariances))
        squares = np.empty((len(points), len(roots)))
        for index, (mean, root) in enumerate(zip(self.means, roots, strict=True)):
            gaps = (points - mean) @ root.T
            squares[:, index] = np.einsum("nq,nq->n", gaps, gaps)
        return squares

    def _log_densities(self, squares: np.ndarray) -> np.ndarray:
        """log(weight × density) of each component, up to a constant, from (n, K) squared distances."""
        heights = np.log(self.weights) - np.linalg.slogdet(self.covariances)[1] / 2
        return np.asarray(heights - (FREEDOM + self.means.shape[1]) / 2 * np.log1p(squares / FREEDOM))

    def _improved(self, points: np.ndarray, counts: np.ndarray, steps: int) -> Self:
        mixture = self
        own = slice(self.size)
        for _ in range(steps):
            squares = mixture._squares(points)
            shares = special.softmax(mixture._log_densities(squares), axis=1) * counts[:, None] + 1e-12
            pulls = shares * (FREEDOM + points.shape[1]) / (FREEDOM + squares)
            means, covariances = self.means.copy(), self.covariances.copy()
            means[own], covariances[own] = _moments(points, shares[:, own], pulls[:, own])
            totals = shares.sum(axis=0) + 0.5  # Jeffreys's prior, so that the background never dies out
            mixture = type(self)(totals / totals.sum(), means, covariances)
        return mixture

    def _simplified(self, points: np.ndarray, counts: np.ndarray) -> Self | None:
        """Merge each component that fails Schwarz's criterion into another, the worst first. None if none fails."""
        log_densities = self._log_densities(self._squares(points))
        log_totals = special.logsumexp(log_densities, axis=1)
        rows = _Rows(points, counts, np.exp(log_densities - log_totals[:, None]), log_totals)
        likeliest = log_densities.argmax(axis=1)
        offers = [self._offer(index, rows, counts[likeliest == index].sum()) for index in range(self.size)]
        weights, means, covariances = self.weights.copy(), self.means.copy(), self.covariances.copy()
        is_touched = np.zeros(len(weights), bool)
        for index, heir, loss, joined in sorted(offers, key=lambda offer: offer.loss):
            if loss < 0 and not is_touched[[index, heir]].any():
                is_touched[[index, heir]] = True, heir < self.size
                weights[[index, heir]] = 0, weights[index] + weights[heir]
                means[heir], covariances[heir] = joined.means[0], joined.covariances[0]
        kept = weights > 0
        return None if kept.all() else type(self)(weights[kept], means[kept], covariances[kept])

    def _offer(self, index: int, rows: "_Rows", own_rows: float) -> "_Offer":
        """The best merger of a component, with its nearest rival or the background. The loss is net of the penalty."""
        near = rows.near([index])
        rivals = near.memberships + 1e-300
        rivals[:, index] = 0
        votes = (near.counts * near.memberships[:, index]) @ (rivals / rivals.sum(axis=1, keepdims=True))
        votes[index] = -1
        heirs = {int(votes.argmax()), self.size + int(votes[self.size :].argmax())}
        best = min((self._joined(index, heir, rows) for heir in sorted(heirs)), key=lambda offer: offer.loss)
        # The penalty is (q + 1)/2 × log(all rows) for the mean, and as much × log(own rows) for the shrunk covariance.
        half = (self.means.shape[1] + 1) / 2
        price = half * np.log(rows.counts.sum() * own_rows) if own_rows >= LEAST_ROWS else np.inf
        return best._replace(loss=best.loss - price)

    def _joined(self, index: int, heir: int, rows: "_Rows") -> "_Offer":
        pair = [index, heir]
        joined = Mixture(self.weights[pair].sum(keepdims=True), self.means[[heir]], self.covariances[[heir]])
        points, counts, memberships, log_totals = rows.near(pair)
        ours = memberships[:, pair].sum(axis=1)
        if heir < self.size and len(points):
            shares = (counts * ours)[:, None]
            joined = Mixture(joined.weights, *_moments(points, shares, shares))
            for _ in range(LATER_STEPS):
                pulls = shares / (FREEDOM + joined._squares(points))
                joined = Mixture(joined.weights, *_moments(points, shares, pulls))
        after = np.exp(joined._log_densities(joined._squares(points))[:, 0] - log_totals)
        return _Offer(index, heir, -float(counts @ np.log(np.maximum(1 - ours, 0) + after + 1e-300)), joined)


class _Rows(NamedTuple):
    """Weighted points, with their responsibilities and densities under a mixture."""

    points: np.ndarray  # (n, q)
    counts: np.ndarray  # (n,)
    memberships: np.ndarray  # (n, K)
    log_totals: np.ndarray  # (n,): the logarithm of the whole mixture's density

    def near(self, components: list[int]) -> "_Rows":
        """The points for which these components have more than a negligible responsibility."""
        kept = np.flatnonzero(self.memberships[:, components].sum(axis=1) > NEGLIGIBLE)
        return _Rows(*(values[kept] for values in self))


class _Offer(NamedTuple):
    """The result of merging a component into another, its *heir*."""

    component: int
    heir: int
    loss: float  # of log-likelihood
    joined: Mixture  # the heir, as it would then be


def _seeds(points: np.ndarray, counts: np.ndarray, n_seeds: int) -> np.ndarray:
    """Greedy k-means++ on the logarithm of the distance, so that a small cluster is preferred to an extreme row."""
    rng = np.random.default_rng(0)
    squares = np.full(len(points), np.ptp(points) ** 2 * points.shape[1] + 1)  # to the nearest seed
    seeds = []
    for _ in range(n_seeds):
        probabilities = counts * np.minimum(squares, np.quantile(squares, 0.99)) + 1e-12
        tried = rng.choice(len(points), TRIED_SEEDS, p=probabilities / probabilities.sum())
        with_each = np.minimum(squared_distances(points, points[tried]), squares[:, None])
        best = (counts @ np.log(points.shape[1] + with_each)).argmin()
        seeds.append(tried[best])
        squares = with_each[:, best]
    return points[seeds]


def _moments(points: np.ndarray, shares: np.ndarray, pulls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The components' means and scale matrices, from (n, K) weighted responsibilities and Student's t weights `pulls`.

    Each matrix is shrunk towards a sphere as if by 2q more rows, and has RESOLUTION² added to its diagonal.
    """
    width = points.shape[1]
    means = pulls.T @ points / pulls.sum(axis=0)[:, None]
    covariances = np.empty((len(means), width, width))
    for index, (mean, rows) in enumerate(zip(means, shares.sum(axis=0), strict=True)):
        gaps = points - mean
        scatter = (gaps.T * pulls[:, index]) @ gaps / pulls[:, index].sum()
        covariances[index] = shrunk(scatter, rows)
    return means, covariances + RESOLUTION**2 * np.eye(width)
