"""Levels and counts, where the features and the neighbours must settle between them what is new."""

import numpy as np
import pandas as pd
import pytest

import osls_dask as osls
from tests import worlds
from tests.worlds import outcome


def with_levels(frame, seed, first=0.5, swapped=0.0, unseen=0.0):
    """Two columns whose levels go together. Rows with another pairing, or with an unseen level, are new."""
    rng = np.random.default_rng([seed, 2])
    is_first, is_swapped, is_unseen = rng.random((3, len(frame))) < np.array([[first], [swapped], [unseen]])
    return frame.assign(
        port=np.where(is_unseen, "telnet", np.where(is_first, "web", "mail")),
        protocol=np.where(is_first ^ is_swapped, "tcp", "udp"),
        label=np.where(is_swapped | is_unseen, 4, frame.label),
    )


@pytest.fixture(scope="module")
def model():
    return osls.fit(with_levels(worlds.source(), 0), "label", categorical="auto", classifier="none")


@pytest.mark.parametrize("new", [{"swapped": 0.2}, {"unseen": 0.05}, {"unseen": 0.5}])
def test_new_levels_and_pairings_are_told_plainly(model, new):
    found = outcome(model, with_levels(worlds.rows(1), 1, **new))
    assert found.error < 0.015
    assert found.is_covered
    assert found.high[-1] - found.low[-1] < 0.04
    assert "drift-or-new" not in found.warnings


@pytest.mark.parametrize("first", [0.6, 0.9])
def test_another_mix_of_old_levels_is_not_new(model, first):
    found = outcome(model, with_levels(worlds.rows(2), 2, first=first))
    assert found.error < 0.02
    assert found.low[-1] == 0


def test_no_shift_explains_an_unseen_level(model):
    found = outcome(model, with_levels(worlds.rows(3, shifts=1.0), 3, unseen=0.2))
    assert found.error < 0.025
    assert {move["column"][0] for entry in found.changes["moves"] for move in entry["columns"]} == {"x"}


def test_an_unseen_level_is_new_in_a_batch_that_has_changed_in_every_way(model):
    found = outcome(model, with_levels(worlds.rows(4, shifts=1.0, noise=1.4), 4, unseen=0.2))
    assert abs(found.shares[-1] - found.truth[-1]) < 0.05
    assert found.is_covered


def traffic(seed, kinds, new=0.0):
    """Each of three classes is made of six kinds of row, in these proportions. A kind uses a few of twelve counters."""
    world = np.random.default_rng(0)
    rates = np.exp(world.uniform(1, 9, (19, 12))) * (world.random((19, 12)) < 0.3)
    rng = np.random.default_rng(seed)
    kind = np.where(rng.random(6000) < new, 18, 6 * rng.integers(3, size=6000) + rng.choice(6, 6000, p=kinds))
    counts = rng.poisson(rates[kind] * rng.lognormal(0, 0.7, (6000, 12)))
    return pd.DataFrame(counts).add_prefix("count").assign(label=kind // 6)


@pytest.mark.xfail(strict=True, reason="a limit in docs/drift.md: a rare, wide subtype that takes over looks new")
@pytest.mark.parametrize("new", [0, 0.15])
def test_counts_whose_kinds_change_their_mix_are_not_new(new):
    model = osls.fit(traffic(1, [0.4, 0.3, 0.1, 0.1, 0.05, 0.05]), "label", classifier="none")
    found = outcome(model, traffic(2, [0.05, 0.05, 0.1, 0.1, 0.3, 0.4], new))
    assert found.error < 0.05
    assert found.is_covered
    assert "unit-changed" not in found.warnings


def test_small_amounts_are_told_apart_beside_large_ones():
    def amounts(seed, shares):
        rng = np.random.default_rng(seed)
        labels = rng.choice(3, 5000, p=shares)
        return pd.DataFrame({"amount": np.array([3, 2000, 25])[labels] * rng.lognormal(0, 0.25, 5000), "label": labels})

    found = outcome(osls.fit(amounts(1, [0.5, 0.5, 0]), "label", classifier="none"), amounts(2, [0.5, 0.3, 0.2]))
    assert found.error < 0.015
