"""Whether the parts of a merge hold the same rows. A certain overlap is refused, and a likely one draws a warning."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from osls_dask import notices
from osls_dask.errors import InputError
from osls_dask.lake.identity import FilteredInput, Input, TableInput
from osls_dask.lake.row_ids import RowIds
from osls_dask.lake.selection.condition import MASKED
from osls_dask.store.files import Contents

SAME_MEAN = 1e-6  # the most by which a mean feature can differ when the same rows are split into other files
LEAST_COMPARED_ROWS = 100  # fewer might have the same mean by chance
IN_MEMORY = ""  # the address of every table in memory, since any two may be one table


class _Part(NamedTuple):
    """What the overlap check keeps of a model or a summary."""

    name: str  # what a message calls it
    inputs: dict[str, list[Input]]  # by their addresses
    row_ids: list[RowIds]
    mean: np.ndarray


class OverlapCheck:
    """Checks each part of a merge for rows that an earlier part holds."""

    def __init__(self) -> None:
        self._by_address: defaultdict[str, list[_Part]] = defaultdict(list)
        self._by_rows: defaultdict[int, list[_Part]] = defaultdict(list)

    def add(self, name: str, contents: Contents) -> list[notices.Notice]:
        """Compare one more part with the earlier ones that read the same paths, or have as many rows."""
        summaries = [record.summary for record in contents.records if record.summary]
        rows = sum(summary.rows for summary in summaries)
        mean = np.average([summary.mean for summary in summaries], axis=0, weights=[one.mass for one in summaries])
        part = _Part(name, {}, contents.row_ids, mean)
        for one in contents.inputs:
            part.inputs.setdefault(IN_MEMORY if isinstance(_whole(one), TableInput) else one.address, []).append(one)
        alike = self._by_rows[rows] if rows >= LEAST_COMPARED_ROWS else []
        duplicates = [earlier for earlier in alike if np.abs(mean - earlier.mean).max() < SAME_MEAN]
        related = {id(earlier): earlier for address in part.inputs for earlier in self._by_address[address]}
        doubts = [
            _compare(earlier, part, any(earlier is duplicate for duplicate in duplicates))
            for earlier in related.values()
        ]
        self._by_rows[rows].append(part)
        for address in part.inputs:
            self._by_address[address].append(part)
        return [*filter(None, doubts), *(notices.same_rows(duplicate.name, name) for duplicate in duplicates)][:1]


def _compare(earlier: _Part, later: _Part, have_same_mean: bool) -> notices.Notice | None:
    """Refuse two parts that surely share rows, and warn if they may."""
    shared = [address for address in later.inputs if address in earlier.inputs]
    pairs = [(one, two) for address in shared for one in earlier.inputs[address] for two in later.inputs[address]]
    same_path = [(one, two) for one, two in pairs if one.address == two.address]
    changed = [one for one, two in same_path if _whole(one) != _whole(two)]
    meetings = [ours.meet(theirs) for ours in earlier.row_ids for theirs in later.row_ids]
    # If both read the very same files, a shared row id proves an overlap, without comparing the rows' values.
    are_same_files = not changed and IN_MEMORY not in shared
    twice = [one for one, two in same_path if have_same_mean or _surely_overlap(one, two)]
    if twice or any(meeting.are_same_rows or (meeting.shared and are_same_files) for meeting in meetings):
        culprit = [*twice, *changed, pairs[0][0]][0]
        raise InputError(
            f"{earlier.name} and {later.name} both hold rows of {culprit.name}, so the same data would count twice. "
            "Leave one of them out, or make it again from the new rows alone."
        )
    if changed:
        return notices.different_versions(earlier.name, later.name, changed[0].name)
    if same_path and not (earlier.row_ids and later.row_ids):
        return notices.unchecked_conditions(earlier.name, later.name, same_path[0][0].name)
    return None


def _surely_overlap(one: Input, other: Input) -> bool:
    """Whether two inputs are the same version of the same data, with the same `where`, or with none in either one."""
    if isinstance(one, FilteredInput) and isinstance(other, FilteredInput):
        return one == other and not MASKED.search(one.where)
    return _whole(one) == _whole(other)


def _whole(one: Input) -> Input:
    return one.whole if isinstance(one, FilteredInput) else one
