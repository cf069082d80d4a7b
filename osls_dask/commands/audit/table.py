"""The table that `sample` writes and `audit` reads back, after someone has labelled it in a spreadsheet.

Each row has a check code, which ties the row to its sample, its target, its values and its sampling probability. So a
table can be verified by itself, and stays valid if the model is fitted again or its predictions round differently.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from osls_dask.errors import InputError, counted, listing
from osls_dask.execution.runner import Runner
from osls_dask.lake.arguments import meant_by
from osls_dask.lake.batch import Rows, Wanted
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.labels import Label, as_label, loose_spelling, says_unlabelled
from osls_dask.lake.encoding.na_values import NaValues
from osls_dask.lake.encoding.names import folded
from osls_dask.lake.readers import open_dataset
from osls_dask.lake.readers.reader import Request, is_instance
from osls_dask.options import MAX_LABELLED
from osls_dask.passes.labelling import hash_rows
from osls_dask.passes.sample import stable_hash

LABEL = "label"
PROBABILITY = "sampling_probability"
WEIGHT = "sampling_weight"
CHECK = "sample_check"
READ_BACK = ("file", "row", LABEL, PROBABILITY, CHECK)
ROLE = "labelled sample"
HASH_RANGE = 16**6
RESTORE = "Run `osls sample` again with the same options, and copy the labels into its table by file and row."


class Check(NamedTuple):
    """The fields of a row's `sample_check` code."""

    draw: int  # the same in all the rows of one sample
    size: int  # the number of rows in the sample
    target: int  # the checksum of all the target's rows
    values: int  # the hash of this row's values

    def text(self, row: int, probability: float) -> str:
        """Format the code, ending in a hash of the row and its probability. No spreadsheet reads it as a number."""
        seal = int(stable_hash(*self, row, _rounded(probability))) % HASH_RANGE
        return f"s{self.draw:06x}-{self.size}-{self.target:08x}{self.values:06x}{seal:06x}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Parse a code, without verifying its final hash."""
        found = re.fullmatch(r"s([0-9a-f]{6})-([0-9]{1,9})-([0-9a-f]{8})([0-9a-f]{6})[0-9a-f]{6}", text)
        return cls(int(found[1], 16), int(found[2]), int(found[3], 16), int(found[4], 16)) if found else None


class Listed(NamedTuple):
    """A row of a table that `sample` wrote."""

    file: str | None
    row: int
    label: object  # as it was typed
    probability: float
    check: Check

    @property
    def place(self) -> str:
        return f"row {self.row}" + (f" of {self.file}" if self.file else "")


def make_table(
    target: Dataset,
    rows: Rows,
    probabilities: np.ndarray,
    groups: Mapping[str, Sequence[Any]],
    draw: int,
    checksum: int,
) -> pa.Table:
    """Put the drawn rows into a table to be labelled. Predictions are left out, since they would bias the labels."""
    files, places = target.locate(rows.numbers)
    rounded = [_rounded(probability) for probability in probabilities.tolist()]
    checks = [
        Check(draw % HASH_RANGE, len(rounded), checksum, values % HASH_RANGE).text(row, probability)
        for values, row, probability in zip(hash_rows(rows.values).tolist(), places.tolist(), rounded, strict=True)
    ]
    first = {
        "file": pa.array(files, pa.string()),
        "row": places,
        LABEL: pa.nulls(len(places), pa.string()),
        PROBABILITY: rounded,
    }
    last = {f"group.{name}": values for name, values in groups.items()}
    last |= {WEIGHT: [_rounded(1 / probability) for probability in rounded], CHECK: checks}
    taken = set(map(folded, first | last))
    kept = {f"keep.{name}" if folded(name) in taken else name: rows.kept[name] for name in rows.kept.column_names}
    return pa.table(first | kept | last)


def check_no_labels_lost(runner: Runner, outputs: Sequence[str]) -> None:
    """Refuse to write over a table in which someone has filled in labels."""
    for output in outputs:
        labels: Sequence[object] = ()
        with suppress(InputError):  # there is no such file, or it is no table
            table = _open_table(runner, output)
            labels = read_columns(table, (LABEL,))[LABEL] if table.needs_column(LABEL) else ()
        if any(label is not None for label in labels):
            raise InputError(f"The output {output} holds labels, which would be lost. Name another file.")


def with_labels_as_text(data: Any) -> object:
    """A DataFrame's labels may mix numbers for the known classes with words for the new, which Arrow would refuse."""
    if is_instance(data, "pandas", "DataFrame") and LABEL in data.columns and data[LABEL].dtype == object:
        return data.assign(**{LABEL: data[LABEL].astype("string")})
    return data


def open_listed(runner: Runner, data: object) -> Dataset | None:
    """Open a table that `sample` wrote. Return None for any other table, which counts as a simple random sample."""
    table = _open_table(runner, data)
    lacking = [name for name in READ_BACK if not table.needs_column(name)]
    names = [re.sub(r"\W", "_", folded(name)) for schema in table.schemas.values() for name in schema.names]
    if PROBABILITY not in names and CHECK not in names:
        return None
    if lacking:
        raise InputError(f"The {ROLE} has lost the column {listing(lacking)}. {RESTORE}")
    return table


def read_listed(table: Dataset) -> list[Listed]:
    """Read a table that `sample` wrote, and refuse rows that were edited anywhere but in the label."""
    check_size(table)
    rows = zip(*read_columns(table, READ_BACK).values(), strict=True)
    return [_parse_row(*row) for row in rows if any(cell is not None for cell in row)]


def read_columns(table: Dataset, names: tuple[str, ...]) -> dict[str, list[object]]:
    """Read some columns of a small table, as they are stored."""
    batches = [batch for piece in table.pieces for batch in piece.read(Wanted(keep=names))]
    return {name: [cell for batch in batches for cell in batch.kept[name].to_pylist()] for name in names}


def check_size(table: Dataset) -> None:
    """Refuse more labelled rows than the driver should hold."""
    if table.rows > MAX_LABELLED:
        raise InputError(
            f"The {ROLE} has {table.rows:,} rows, and the limit is {MAX_LABELLED:,}. Give the target before the "
            "labelled sample, or take a random part of a larger one."
        )


def check_whole(listed: Sequence[Listed]) -> None:
    """Refuse samples of which a row is listed twice, or is missing."""
    for (_, place), count in Counter((one.check.draw, one.place) for one in listed).items():
        if count > 1:
            raise InputError(
                f"The {ROLE} lists {place} twice. Keep one of the two. A second sample needs another seed (--seed)."
            )
    for (_, size), count in Counter(one.check[:2] for one in listed).items():
        if count != size:
            raise InputError(
                f"The {ROLE} has {counted(count, 'row')} of the {size:,} that were drawn, and those that are left "
                "are no random sample. Put the others back, with a blank label where it is not known."
            )


def locate_listed(listed: Sequence[Listed], target: Dataset) -> np.ndarray:
    """Find each row's number in the target."""
    numbers = target.numbers_of([one.file for one in listed], np.array([one.row for one in listed], np.int64))
    if (numbers < 0).any():
        raise InputError(
            f"The {ROLE} lists {listed[int(numbers.argmin())].place}, which the target does not have. It is a sample "
            "of another target, or the files have changed or moved. Give the target that it was drawn from."
        )
    return numbers


def check_same_target(listed: Sequence[Listed], checksum: int, hashes: Sequence[int | None]) -> None:
    """Refuse a sample of another target. `hashes` are the listed rows' current hashes, with None for unusable rows."""
    if any(one.check.target != checksum for one in listed):
        raise InputError(
            f"The {ROLE} was drawn from another target, or its files have changed since. Give the same rows, with "
            "the same where (--where), weight (--weight) and na_values (--na-values) as `sample` had, and a model of "
            "the same columns."
        )
    for one, now in zip(listed, hashes, strict=True):
        if now is not None and now % HASH_RANGE != one.check.values:
            raise InputError(
                f"The target has changed since the {ROLE} was drawn: {one.place} holds other values. Give the rows "
                "in the order that `sample` saw."
            )


def read_labels(typed: Sequence[object], classes: Sequence[Label], na_values: NaValues) -> list[Label | None]:
    """Turn each label into a class of the model, the name of a new class, or None for a blank."""
    labels = {value: _read_label(value, classes, na_values) for value in set(typed)}
    spellings = {_loosely(label): label for label in classes}
    for label in sorted({label for label in labels.values() if label is not None} - set(classes), key=str):
        meant = spellings.setdefault(_loosely(label), label)
        if meant != label:
            raise InputError(
                f"The {ROLE} has the label {label!r}. Is that {meant!r}? If so, spell it so. If it is another class, "
                "give it a name that differs by more than letter case and spaces."
            )
    return [labels[value] for value in typed]


def _open_table(runner: Runner, data: object) -> Dataset:
    return open_dataset(data, Request(ROLE, runner.each, (), READ_BACK, naming=READ_BACK, codes=READ_BACK))


def _rounded(number: float) -> float:
    """Round to three significant digits, which is all that a spreadsheet may keep of a small number."""
    return float(f"{number:.3g}")


def _parse_row(file: object, row: object, label: object, probability: object, text: object) -> Listed:
    text = str(text).strip().lower()
    with suppress(ValueError, OverflowError):
        place, sampling_probability = (float(str(cell).replace(",", ".")) for cell in (row, probability))
        check = Check.parse(text)
        if check and check.text(int(place), sampling_probability) == text:
            return Listed(str(file or "").strip() or None, int(place), label, sampling_probability, check)
    raise InputError(
        f"In the {ROLE}, row={row!r} with {PROBABILITY}={probability!r} does not match its {CHECK}. One of the three "
        f"was edited, the line was added, or the columns were sorted apart. {RESTORE}"
    )


def _read_label(value: object, classes: Sequence[Label], na_values: NaValues) -> Label | None:
    try:
        label = as_label(value)
    except ValueError:
        label = str(value)
    if label is None:
        return None
    if isinstance(classes[0], str):
        has_spaces = isinstance(value, str) and value != value.strip()
        label = str(value) if has_spaces else str(label)
    elif known := meant_by(label, classes):
        return known[0]
    elif re.fullmatch(r"-?[0-9]{1,18}", str(label)):
        label = int(label)
    is_blank = na_values.holds(label) or (says_unlabelled(label) and not loose_spelling(label).startswith("unk"))
    return None if is_blank and label not in classes else label


def _loosely(label: Label) -> object:
    """A label's form for finding misspellings. Numbers compare by value, since a spreadsheet turns 007 into 7."""
    with suppress(InvalidOperation):
        if (number := Decimal(str(label))).is_finite():
            return number
    return loose_spelling(label)
