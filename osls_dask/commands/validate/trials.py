"""A trial fits on part of a labelled sample, and estimates other parts whose shares it knows. Each is one task."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from osls_dask.commands.estimate.command import estimate_target
from osls_dask.commands.fit.command import fit_source
from osls_dask.commands.fit.source import Source
from osls_dask.commands.validate.samples import LabelledRows
from osls_dask.execution.runner import Runner
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.column import Layout
from osls_dask.lake.encoding.encoding import Encoding
from osls_dask.lake.encoding.labels import Label
from osls_dask.lake.encoding.na_values import NO_NA_VALUES
from osls_dask.lake.readers.arrays import decoded_table
from osls_dask.lake.readers.tables import table_dataset
from osls_dask.lake.selection.selection import Selection
from osls_dask.maths.features.classifiers import INPUT_CLIP, NETWORK_PENALTY
from osls_dask.maths.networks import train_on_sample
from osls_dask.options import EstimateOptions, FitOptions
from osls_dask.store.models import ModelContents

TRAINING_ROWS = 10_000
HIDDEN_UNITS = 96

Classifier = Callable[[np.ndarray], np.ndarray]  # from decoded rows to their (n,) class numbers

TARGET_ROWS = 10_000  # at most
SHIFTS_EACH = 5  # targets for each split of the sample
LEFT_OUT_SHARE = 0.2
NEW_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)  # among which the smallest that is noticed is sought
NOTICED = 0.25  # the part of a new share that its interval must start above
PERIODS_WITH_NEW = 3  # of each fit in a replay
LEARNT_ROWS = 20  # a class with fewer is next to unknown to a model
# Each kind of trial has its own stream of random numbers.
SHIFTING = 0
LEAVING_OUT = 1
HIDING = 2


def train_classifier(layout: Layout, values: np.ndarray, classes: np.ndarray, seed: int) -> Classifier:
    """Train a small network on decoded rows and their (n,) class numbers."""
    rng = np.random.default_rng(seed)
    kept = rng.permutation(len(values))[:TRAINING_ROWS]
    encoding = Encoding.fit(Layout(layout.columns), values[kept], classes[kept])  # scores are scaled like the rest

    def standardised(rows: np.ndarray) -> np.ndarray:
        return np.clip(encoding.standardise(rows), -INPUT_CLIP, INPUT_CLIP).astype(np.float32)

    present, labels = np.unique(classes[kept], return_inverse=True)
    network = train_on_sample(standardised(values[kept]), labels, (HIDDEN_UNITS, len(present)), NETWORK_PENALTY, rng)
    return lambda rows: present[network.probabilities(standardised(rows)).argmax(axis=1)]


class Outcome(NamedTuple):
    """What a trial found for one target. Arrays have every class of the source, and then the unknown share."""

    truth: np.ndarray
    share: np.ndarray
    low: np.ndarray
    high: np.ndarray
    rows: int
    aligned: bool
    unlearnt: float  # the share of the classes that the model has seen little or nothing of
    warnings: list[dict[str, str]]
    counted_error: float | None = None  # of classifying and counting the same target
    smallest_noticed: float | None = None  # of a class left out; infinite if it was never noticed

    lows_by_new_share: Sequence[float] = ()  # in a replay: the unknown share's lower end at each of NEW_SHARES

    @property
    def error(self) -> float:
        """The total variation: the part of the target that went to the wrong class, or wrongly to the unknown."""
        return float(np.abs(self.share - self.truth).sum() / 2)


@dataclass(frozen=True, eq=False)
class Trials:
    """What every trial shares, apart from its sample."""

    label: str
    layout: Layout
    like: ModelContents | None
    labels: Sequence[Label]
    fit_options: FitOptions
    estimate_options: EstimateOptions

    def shift_shares(self, split: int, sample: LabelledRows) -> list[Outcome]:
        """Fit on one random half, and estimate targets at uneven shares from the other."""
        rng = np.random.default_rng([self.fit_options.seed, SHIFTING, split])
        training, pools = _split(sample, rng)
        model = self._fit(sample, training)
        classifier = self._train_classifier(sample, training)
        sample = sample.evened(pools)
        outcomes = []
        for _ in range(SHIFTS_EACH):
            shares = _uneven_shares(pools, rng)
            outcomes.append(self._estimate(model, sample, _draw_target(pools, shares, rng), shares, classifier))
        return outcomes

    def leave_out_class(self, left_out: int, sample: LabelledRows) -> list[Outcome]:
        """Fit without one class, and estimate a target that has it. This is always in the open set."""
        rng = np.random.default_rng([self.fit_options.seed, LEAVING_OUT, left_out])
        training, pools = _split(sample, rng)
        return [self._without_class(left_out, sample, training, pools, rng)]

    def leave_out_both(self, batch: int, left_out: int, sample: LabelledRows) -> list[Outcome]:
        """Fit without one batch and one class, and estimate targets from that batch that have the class."""
        rng = np.random.default_rng([self.fit_options.seed, HIDING, batch])
        assert sample.batches is not None
        is_inside = sample.batches == batch
        pools = [np.flatnonzero(is_inside & (sample.classes == number)) for number in range(len(self.labels))]
        return [self._without_class(left_out, sample, ~is_inside, pools, rng)]

    def leave_out_batches(self, left_out: Sequence[int], sample: LabelledRows) -> list[Outcome]:
        """Fit without some batches, and estimate each of them."""
        assert sample.batches is not None
        return self._estimate_batches(sample, ~np.isin(sample.batches, left_out), left_out)

    def replay(self, periods: Sequence[int], sample: LabelledRows) -> list[Outcome]:
        """Fit on all that comes before some periods, and estimate each of them."""
        assert sample.batches is not None
        return self._estimate_batches(sample, sample.batches < periods[0], periods)

    def replay_with_new_class(self, periods: Sequence[int], left_out: int, sample: LabelledRows) -> list[Outcome]:
        """Fit on the earlier rows of the other classes. In a few periods, let the class replace more and more rows."""
        assert sample.batches is not None
        rng = np.random.default_rng([self.fit_options.seed, HIDING, periods[0], left_out])
        is_new, is_earlier = sample.classes == left_out, sample.batches < periods[0]
        open_set = replace(self, estimate_options=replace(self.estimate_options, closed_set=False))
        model = open_set._fit(sample, is_earlier & ~is_new)
        newcomers = np.flatnonzero(is_new & ~is_earlier)
        outcomes = []
        for period in rng.permutation(np.intersect1d(periods, sample.batches[~is_new]))[:PERIODS_WITH_NEW]:
            pools = [rng.permutation(np.flatnonzero((sample.batches == period) & ~is_new)), rng.permutation(newcomers)]
            evened = sample.evened(pools)
            size = min(int((sample.batches == period).sum()), TARGET_ROWS)
            found = [open_set._estimate(model, evened, _mixed(pools[0], pools[1], share, size)) for share in NEW_SHARES]
            lows = [float(one.low[-1]) for one in found]
            noticed = min(
                (share for share, low in zip(NEW_SHARES, lows, strict=True) if low > NOTICED * share), default=math.inf
            )
            outcomes.append(found[-1]._replace(smallest_noticed=noticed, lows_by_new_share=lows))
        return outcomes

    def _estimate_batches(self, sample: LabelledRows, training: np.ndarray, batches: Sequence[int]) -> list[Outcome]:
        model = self._fit(sample, training)
        classifier = self._train_classifier(sample, training)
        targets = [np.flatnonzero(sample.batches == batch) for batch in batches]
        return [self._estimate(model, sample, rows, classifier=classifier) for rows in targets]

    def _without_class(
        self,
        left_out: int,
        sample: LabelledRows,
        training: np.ndarray,
        pools: Sequence[np.ndarray],
        rng: np.random.Generator,
    ) -> Outcome:
        """The outcome at LEFT_OUT_SHARE, with the smallest share that is noticed, which is found by bisection."""
        open_set = replace(self, estimate_options=replace(self.estimate_options, closed_set=False))
        model = open_set._fit(sample, training & (sample.classes != left_out))
        sample = sample.evened(pools)

        @cache
        def outcome_at(new_share: float) -> Outcome:
            shares = np.array([len(pool) for pool in pools], float)
            shares[left_out] = 0
            shares *= (1 - new_share) / shares.sum()
            shares[left_out] = new_share
            return open_set._estimate(model, sample, _draw_target(pools, shares, rng))

        outcome = outcome_at(LEFT_OUT_SHARE)
        place = bisect_left(NEW_SHARES, True, key=lambda share: outcome_at(share).low[-1] > NOTICED * share)
        return outcome._replace(smallest_noticed=(*NEW_SHARES, math.inf)[place])

    def _train_classifier(self, sample: LabelledRows, chosen: np.ndarray) -> Classifier:
        values = sample.values[chosen]
        return train_classifier(self.layout, values, sample.classes[chosen], self.fit_options.seed)

    def _fit(self, sample: LabelledRows, chosen: np.ndarray) -> ModelContents:
        labels = pa.array(np.array(self.labels)[sample.classes[chosen]])
        table = decoded_table(sample.values[chosen], self.layout.columns).append_column(self.label, labels)
        batch = None
        if self.fit_options.batch and sample.fit_batches is not None:
            batch = self.fit_options.batch[:1]  # one column holds the numbers, however many named the batches
            table = table.append_column(batch[0], pa.array(sample.fit_batches[chosen]))
        source = Source(self._dataset("source", table, sample.weights_of(chosen)), self.label, self.layout, self.like)
        options = replace(self.fit_options, batch=batch)
        return fit_source(Runner.within_task(), source, options, open_set_only=not self.estimate_options.closed_set)

    def _estimate(
        self,
        model: ModelContents,
        sample: LabelledRows,
        rows: np.ndarray,
        shares: np.ndarray | None = None,
        classifier: Classifier | None = None,
    ) -> Outcome:
        """`shares` are those that the rows were drawn at, which is what an interval is for; by default their own."""
        weights = sample.weights_of(rows)
        target = self._dataset("target", decoded_table(sample.values[rows], self.layout.columns), weights)
        (entry,) = estimate_target(Runner.within_task(), model, target, self.estimate_options).to_dict()["estimates"]
        if shares is None:
            shares = self._counted(sample.classes[rows], weights)
        counted = self._counted(classifier(sample.values[rows]), weights) if classifier else None
        known = [self.labels.index(label) for label in model.labels]

        def over_all_classes(figures: Sequence[float]) -> np.ndarray:
            spread_out = np.zeros(len(self.labels) + 1)
            spread_out[[*known, -1]] = figures
            return spread_out

        parts = [*entry["classes"], entry["unknown"]]
        is_learnt = [summary.count >= LEARNT_ROWS for summary in model.summaries]
        return Outcome(
            truth=over_all_classes([*shares[known], np.delete(shares, known).sum()]),
            share=over_all_classes([part["share"] for part in parts]),
            low=over_all_classes([part["low"] for part in parts]),
            high=over_all_classes([part["high"] for part in parts]),
            rows=len(rows),
            aligned=entry["changes"]["aligned"],
            unlearnt=1 - float(shares[known] @ is_learnt),
            warnings=entry["warnings"],
            counted_error=None if counted is None else float(np.abs(counted - shares).sum() / 2),
        )

    def _dataset(self, role: str, table: pa.Table, weights: np.ndarray | None) -> Dataset:
        """The sample has met `where` already, so only its weights are left to apply."""
        name = self.fit_options.weight
        if weights is None or name is None:
            return table_dataset(role, table)
        data = table_dataset(role, table.append_column(name, pa.array(weights)))
        return data.taken_with(NO_NA_VALUES, Selection(weight=name), ())

    def _counted(self, classes: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        totals = np.bincount(classes, weights, len(self.labels))
        return totals / totals.sum()


def _split(sample: LabelledRows, rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
    """A mask of half of each class to fit on, and for each class a *pool*: the indices of its other rows."""
    pools = []
    for number in range(sample.classes.max() + 1):
        members = rng.permutation(np.flatnonzero(sample.classes == number))
        pools.append(members[: len(members) // 2])
    training = np.ones(len(sample.classes), bool)
    training[np.concatenate(pools)] = False
    return training, pools


def _uneven_shares(pools: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """A rare class stays fairly rare, or it would limit the size of the target."""
    weights = np.array([len(pool) for pool in pools]) * rng.uniform(0.1, 1, len(pools)) ** 2
    return weights / weights.sum()


def _draw_target(pools: Sequence[np.ndarray], shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The indices of as large a target at these shares as the pools can give with no row twice."""
    room = min(len(pool) / share for pool, share in zip(pools, shares, strict=True) if share)
    size = int(np.clip(0.8 * room, 1, TARGET_ROWS))  # a class may draw more than its share
    counts = rng.multinomial(size, shares)
    return np.concatenate([rng.permutation(pool)[:count] for pool, count in zip(pools, counts, strict=True)])


def _mixed(known: np.ndarray, new: np.ndarray, share: float, size: int) -> np.ndarray:
    """Take the first rows of each of two pools for a target of up to `size` rows, of which this share is new."""
    size = int(min(size, len(known) / (1 - share), len(new) / share))
    n_new = round(share * size)
    return np.append(known[: max(size - n_new, 1)], new[:n_new])
