"""Simulated cases: classes of many shapes, with the changes that are no new class and with several kinds of new row."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from training.cases import BATCH, LABEL, Case, Target, draw_mix, draw_unknown_share, log_uniform

TARGETS = 10  # of each source
MOST_VALUES = 12_000_000  # of a target
CHANGES = (
    "shift",
    "class shifts",
    "one class",
    "one class",
    "noise",
    "subtypes",
    "subtypes",
    "bursts",
    "gain",
    "batch",
)
NOVELTIES = {"class": 0.5, "far class": 0.25, "strays": 0.1, "flood": 0.07, "level": 0.08}


@dataclass(frozen=True)
class World:
    """Each class is a mixture of modes of about unit spread. The last class is new."""

    centres: np.ndarray  # (c + 1, modes, d)
    modes: np.ndarray  # (c + 1, modes): their parts
    shapes: np.ndarray  # (c + 1, d): the deviations, before the rotation
    rotation: np.ndarray  # (d, d)
    tails: float  # the degrees of freedom of Student's t
    levels: np.ndarray  # (categories, c + 1, levels): their parts in each class
    nulls: np.ndarray  # (c + 1,): the part of each class that lacks the first column
    is_skewed: np.ndarray  # (d,)
    gains: np.ndarray | float = 1.0
    burst: int = 1  # the nearly equal rows that each draw leaves

    def rows(self, rng: np.random.Generator, count: int, shares: np.ndarray) -> pd.DataFrame:
        """Draw rows at (c + 1,) shares."""
        labels = rng.choice(len(shares), max(count // self.burst, 30), p=shares)
        centres = self.centres[labels, _choose(rng, self.modes[labels])]
        lengths = np.sqrt(self.tails / rng.chisquare(self.tails, (len(labels), 1)))
        values = centres + (lengths * self.shapes[labels] * rng.normal(size=centres.shape)) @ self.rotation
        values[rng.random(len(labels)) < self.nulls[labels], 0] = np.nan
        draws = np.repeat(np.arange(len(labels)), self.burst)
        values = (values[draws] + (self.burst > 1) * 0.1 * rng.normal(size=values[draws].shape)) * self.gains
        frame = pd.DataFrame(np.where(self.is_skewed, np.exp(values.clip(max=60) / 3), values).astype("f4"))
        for number, parts in enumerate(self.levels):
            frame[f"category{number}"] = np.char.add("level", _choose(rng, parts[labels])[draws].astype(str))
        return frame.rename(columns=str).assign(**{LABEL: labels[draws]})


def simulated_case(seed: int) -> Case:
    """Draw a world, its source, and targets of which about half have drifted."""
    rng = np.random.default_rng([seed, 1])
    world = _draw_world(rng)
    n_classes, _, n_columns = world.centres[:-1].shape
    usual = rng.dirichlet(np.full(n_classes, rng.choice([1.5, 20])))
    most_rows = MOST_VALUES / n_columns
    n_rows = int(min(max(log_uniform(rng, 500, 100_000), 40 * n_classes), most_rows / 4))
    has_batches = rng.random() < 0.25
    usual_change = log_uniform(rng, 0.05, 2)
    if has_batches:
        batches = [_changed(world, rng, "batch", usual_change) for _ in range(rng.integers(4, 12))]
        parts = [one.rows(rng, n_rows // len(batches), np.append(draw_mix(rng, usual), 0)) for one in batches]
        source = pd.concat([part.assign(**{BATCH: number}) for number, part in enumerate(parts)], ignore_index=True)
    else:
        source = world.rows(rng, n_rows, np.append(usual, 0))
    if n_classes > 2 and rng.random() < 0.15:  # one class is tiny
        source = source[(source[LABEL] > 0) | (source.groupby(LABEL).cumcount() < log_uniform(rng, 1, 40))]
    targets = []
    for _ in range(TARGETS):
        is_drifted = has_batches or rng.random() < (0.5 if n_classes > 1 else 0.15)
        own = _with_novelty(world, rng)
        if has_batches:
            own = _changed(own, rng, "batch", usual_change * log_uniform(rng, 0.7, 1.4))
        elif is_drifted:
            change = rng.choice(CHANGES)
            own = _changed(own, rng, change, log_uniform(rng, 0.25, 10 if "shift" in change else 3))
        unknown = draw_unknown_share(rng) * (0.7 if is_drifted else 1)
        size = log_uniform(rng, *[(30, 1000), (1000, 30_000), (30_000, 3e6)][rng.choice(3, p=[0.25, 0.65, 0.1])])
        if size > 30_000 and rng.random() < 0.4:
            unknown /= 100
        shares = np.append((1 - unknown) * draw_mix(rng, usual), unknown)
        targets.append(Target(own.rows(rng, int(min(size, most_rows)), shares), is_drifted))
    return Case(f"simulated-{seed % 8}", source, targets, {"n_features": 64} if n_classes > 64 and seed % 2 else {})


def _draw_world(rng: np.random.Generator) -> World:
    n_classes = int(rng.choice([1, log_uniform(rng, 2, 13), log_uniform(rng, 13, 200)], p=[0.1, 0.82, 0.08]))
    n_columns = int(log_uniform(rng, *((2, 40) if rng.random() < 0.85 else (40, 400))))
    n_modes = rng.choice([1, 2, 6], p=[0.45, 0.35, 0.2])
    size = (n_classes + 1, n_modes, n_columns)
    # In few columns, classes must be spread more widely for their nearest neighbours to be as far.
    apart = log_uniform(rng, 3.5, 10) * n_classes ** (1 / n_columns) * max(n_columns / 30, 1) ** 0.25
    centres = apart * _directions(rng, n_classes + 1, 1, n_columns) / 2**0.5
    centres = centres + (n_modes > 1) * log_uniform(rng, 0.7, 12) * _directions(rng, *size)
    unevenness = rng.choice([0, 0.3, 0.8])
    shapes = np.exp(unevenness * (rng.normal(size=n_columns) + 0.4 * rng.normal(size=size[::2]) - unevenness))
    n_categories = rng.choice([0, 1, 4], p=[0.8, 0.1, 0.1])
    levels = rng.dirichlet(np.full(rng.choice([3, 12]), 0.5), (n_categories, n_classes + 1))
    return World(
        centres,
        modes=rng.dirichlet(np.full(n_modes, rng.choice([1, 8])), n_classes + 1),
        shapes=shapes,
        rotation=np.linalg.qr(rng.normal(size=(n_columns, n_columns)))[0],
        tails=rng.choice([5, 1e6], p=[0.3, 0.7]),
        levels=np.pad(levels, [(0, 0), (0, 0), (0, 1)]),  # the source lacks the last level
        nulls=rng.uniform(0.05, 0.4, n_classes + 1) * (rng.random() < 0.1),
        is_skewed=rng.random(n_columns) < rng.choice([0, 0.5], p=[0.8, 0.2]),
    )


def _with_novelty(world: World, rng: np.random.Generator) -> World:
    """Make the last class one kind of new row."""
    kind = rng.choice(list(NOVELTIES), p=list(NOVELTIES.values()))
    centres, shapes, levels = world.centres.copy(), world.shapes.copy(), world.levels.copy()
    n_classes, n_modes, n_columns = centres[:-1].shape
    radius = np.sqrt((centres**2).sum(axis=2).mean())
    middle = centres[-1].mean(axis=0)
    like_known = centres[rng.integers(n_classes, size=n_modes), np.arange(n_modes)]
    if kind == "strays":
        centres[-1] -= middle
        shapes[-1] = rng.uniform(1.5, 4) * max(radius / n_columns**0.5, 1)
    elif kind == "flood":
        centres[-1] = like_known
        centres[-1, :, rng.integers(n_columns)] += log_uniform(rng, 6, 30)
    elif kind == "level" and len(levels):
        centres[-1] = like_known
        levels[0, -1] = np.eye(levels.shape[2])[-1]
    else:
        reach = log_uniform(rng, 1.6, 6) if kind == "far class" else 1
        centres[-1] += reach * radius * _directions(rng, n_columns) - middle
    return replace(world, centres=centres, shapes=shapes, levels=levels)


def _changed(world: World, rng: np.random.Generator, kind: str, size: float) -> World:
    """Let the classes drift in one way, by about `size` spreads."""
    n_all, n_modes, n_columns = world.centres.shape
    shared = size * _directions(rng, n_columns)
    own = size * _directions(rng, n_all, 1, n_columns)
    if kind == "bursts":
        return replace(world, burst=int(log_uniform(rng, 3, 80)))
    if kind == "subtypes" and n_modes > 1:
        return replace(world, modes=rng.dirichlet(np.ones(n_modes), n_all))
    if kind == "noise":
        return replace(world, shapes=world.shapes * np.exp(rng.choice([-0.15, 0.15, 0.15]) * size))
    if kind == "gain":
        return replace(world, gains=np.exp(0.08 * size * rng.normal(size=n_columns)))
    if kind == "one class":  # or a few; it moves, or else its noise changes
        is_changed = rng.permutation(n_all - 1) < max(rng.binomial(n_all - 1, 0.3), 1)
        is_changed = np.append(is_changed, False)[:, None]
        if rng.random() < 0.3:
            return replace(world, shapes=world.shapes * np.exp(is_changed * rng.choice([-0.2, 0.2]) * size))
        return replace(world, centres=world.centres + is_changed[..., None] * own * min(2, 2.5 / size))
    if kind == "batch":
        return replace(
            world,
            centres=world.centres + 1.5 * shared + 0.6 * own,
            shapes=world.shapes * np.exp(0.08 * size * rng.normal(size=(n_all, 1))),
            modes=np.array([rng.dirichlet(parts * 20 / size**2 + 0.1) for parts in world.modes]),
        )
    return replace(world, centres=world.centres + (1.5 * shared if kind == "shift" else shared + 0.6 * own))


def _directions(rng: np.random.Generator, *size: int) -> np.ndarray:
    vectors = rng.normal(size=size)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _choose(rng: np.random.Generator, parts: np.ndarray) -> np.ndarray:
    """Draw an index for each row of (n, k) parts."""
    return np.asarray((rng.random((len(parts), 1)) > parts.cumsum(axis=1)[:, :-1]).sum(axis=1))
