"""What a file says of where its rows came from: its inputs, their condition, and the rows' identities."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from osls_dask.lake.identity import FilteredInput, Input
from osls_dask.lake.row_ids import RowIds
from osls_dask.lake.selection.condition import masked
from osls_dask.store.archive import Archive


def origin_fields(settings: Mapping[str, Any], inputs: Sequence[Input], row_ids: Sequence[RowIds]) -> dict[str, Any]:
    """Those of a manifest. A condition loses its constants, which may name a person."""
    where = settings.get("where")
    return {
        "settings": {**settings, "where": masked(where)} if where else settings,
        "inputs": [
            FilteredInput(one.whole, masked(one.where)) if isinstance(one, FilteredInput) else one for one in inputs
        ],
        "row_ids": [len(sample.codes) for sample in row_ids],
    }


def row_ids_arrays(row_ids: Sequence[RowIds]) -> dict[str, np.ndarray]:
    """The passes' samples stand end to end."""
    return {"row_ids": np.concatenate([sample.codes for sample in row_ids])} if row_ids else {}


def read_row_ids(archive: Archive, sizes: Sequence[int]) -> list[RowIds]:
    """Read the samples of these sizes. Formats 1 and 2 have none."""
    if not sizes:
        return []
    codes = archive.array("row_ids", (sum(sizes),))
    if (np.abs(codes) >= 2**53).any():
        raise ValueError("an identity of its rows is out of range")
    return [RowIds(part) for part in np.split(codes.astype(np.int64), np.cumsum(sizes)[:-1])]
