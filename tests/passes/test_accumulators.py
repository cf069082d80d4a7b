"""A new statistic is one `Accumulator`. Nothing else changes, and it is checkpointed, saved and merged."""

from dataclasses import dataclass

import numpy as np

import osls_dask as osls
from osls_dask.statistics import ACCUMULATORS
from osls_dask.statistics.accumulator import Accumulator
from tests import oracle


@dataclass
class Largest:
    values: np.ndarray

    def mixed(self, other, other_part):
        return Largest(np.maximum(self.values, other.values))


@dataclass
class LargestSoFar(Accumulator):
    statistic = Largest
    by_key: dict[int, Largest]

    @classmethod
    def from_rows(cls, encoding, rows):
        values = rows.batch.decoded(rows.indices)
        return cls({key: Largest(values[rows.keys == key].max(axis=0)) for key in set(rows.keys.tolist())})

    @classmethod
    def merge(cls, parts):
        merged = {}
        for key, one in (item for part in parts for item in part.by_key.items()):
            merged[key] = one.mixed(merged.get(key, one), 0.5)
        return cls(merged)

    def of_keys(self, start, stop):
        return LargestSoFar({key: one for key, one in self.by_key.items() if start <= key < stop})

    def finish(self, encoding):
        return self.by_key


def test_a_new_statistic_goes_through_tasks_checkpoints_files_and_merges(model, monkeypatch, tmp_path):
    monkeypatch.setitem(ACCUMULATORS, "largest", LargestSoFar)
    rows = oracle.table([600, 600, 600], labelled=False).assign(day=np.arange(1800) % 3)
    for number in range(6):
        rows[300 * number : 300 * (number + 1)].to_parquet(tmp_path / f"{number}.parquet")
    for name, files in (("early", "[012]"), ("late", "[345]")):
        for _ in range(2):
            options = {"by": "day", "chunk_rows": 300, "checkpoint": tmp_path / f"work-{name}"}
            summary = osls.summarize(model, tmp_path / f"{files}.parquet", **options)
        assert all(record.resumed for record in summary._contents.records)
        summary.save(tmp_path / f"{name}.osls")
    merged = osls.merge(tmp_path / "*.osls")._contents
    np.testing.assert_array_equal(
        [one.statistics["largest"].values for one in merged.records], rows.groupby("day").max()
    )
