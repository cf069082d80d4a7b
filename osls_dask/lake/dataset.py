"""A source or a target, whatever it was given as: its pieces, its schemas and its identity."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from osls_dask.errors import InputError, listing
from osls_dask.lake.batch import Wanted, with_period_columns
from osls_dask.lake.encoding.groups import check_group_type
from osls_dask.lake.encoding.labels import check_label_type
from osls_dask.lake.encoding.na_values import NaValues
from osls_dask.lake.encoding.names import folded, stored_name
from osls_dask.lake.encoding.numbers import NumberColumn
from osls_dask.lake.encoding.schemas import paths_of, with_members
from osls_dask.lake.encoding.text import is_text
from osls_dask.lake.encoding.times import Period, first_zone, is_file
from osls_dask.lake.identity import FilteredInput, Input, TableInput, sha256_of
from osls_dask.lake.piece import Piece
from osls_dask.lake.selection.selection import EVERY_ROW, Selection
from osls_dask.lake.storage.listing import DataFile

QUOTING = """In where, put text in single quotes, and a name such as "FSC-A" in double ones. The names are"""
WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


class RowPlaces(NamedTuple):
    """Converts row numbers in a whole data set to positions within the rows' files, or within the table."""

    starts: np.ndarray  # the row numbers at which the offset changes
    offsets: np.ndarray  # row number minus position, from each of `starts` on

    def in_files(self, numbers: np.ndarray | int) -> np.ndarray:
        """The position of each row within its file."""
        return np.asarray(numbers - self.offsets[np.searchsorted(self.starts, numbers, side="right") - 1])


@dataclass(frozen=True)
class Dataset:
    """An opened input, as a `Reader` returns it. No rows have been read yet."""

    role: str  # what messages call it, such as "source" or "target"
    pieces: Sequence[Piece]  # in the order of their rows; none is empty
    schemas: dict[str, pa.Schema]  # each distinct schema, keyed by a file or table that has it
    partition_keys: dict[str, set[str]]  # keyed as `schemas` is
    inputs: Sequence[Input] | None  # identifies the rows; None if the driver holds the rows, and can hash them
    files: Sequence[DataFile] = ()  # that are read, and so must not be written
    keeps_order: bool = True  # whether every pass finds each row at the same number
    selects_rows: bool = False  # whether a piece may mark some of its rows as not selected
    made_text: frozenset[str] = frozenset()  # text columns that Dask seems to have made of lists or booleans
    selection: Selection = EVERY_ROW  # `taken_with` sets it
    _hashed: dict[Wanted, Input] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not self.pieces:
            raise self.empty_error()

    @property
    def rows(self) -> int:
        """The number of rows, selected or not."""
        return self.pieces[-1].first_row + self.pieces[-1].rows

    @property
    def all_partition_keys(self) -> set[str]:
        return set().union(*self.partition_keys.values())

    def narrowed(self, features: Sequence[str], others: Sequence[str]) -> "Dataset":
        """The same data, whose pieces need give only these columns, so that no others are sent to the workers."""
        others = [*others, *self.selection.names]
        return replace(self, pieces=[piece.narrowed(features, others) for piece in self.pieces])

    def pieces_of(self, numbers: np.ndarray) -> np.ndarray:
        """For each row number, the index of the piece that holds it."""
        return np.searchsorted([piece.first_row for piece in self.pieces], numbers, side="right") - 1

    @property
    def places(self) -> RowPlaces:
        starts: dict[str | None, int] = {}
        offsets = []
        for piece in self.pieces:
            start = starts.setdefault(piece.uri, piece.first_row)
            offsets.append(start if piece.place_in_file is None else piece.first_row - piece.place_in_file)
        changes = np.flatnonzero(np.diff(offsets, prepend=offsets[0] - 1))
        return RowPlaces(
            np.array([self.pieces[index].first_row for index in changes.tolist()]), np.array(offsets)[changes]
        )

    def locate(self, numbers: np.ndarray) -> tuple[list[str | None], np.ndarray]:
        """For each row number: the file and the position in the file, or None and the position in the table."""
        return [self.pieces[index].uri for index in self.pieces_of(numbers).tolist()], self.places.in_files(numbers)

    def numbers_of(self, files: Sequence[str | None], places: np.ndarray) -> np.ndarray:
        """The inverse of `locate`, with -1 for a row that no piece holds."""
        indices = defaultdict(list)
        for index, file in enumerate(files):
            indices[file].append(index)
        numbers = np.full(len(places), -1)
        starts = self.places.in_files(np.array([piece.first_row for piece in self.pieces]))
        for piece, start in zip(self.pieces, starts.tolist(), strict=True):
            listed = np.array(indices[piece.uri], int)
            inside = listed[(start <= places[listed]) & (places[listed] < start + piece.rows)]
            numbers[inside] = places[inside] - start + piece.first_row
        return numbers

    def unweighted(self) -> "Dataset":
        """The same data without its weights, so that rows of weight 0 are selected too."""
        if self.selection.weight is None:
            return self
        selection = replace(self.selection, weight=None)
        return replace(self, pieces=[replace(piece, selection=selection) for piece in self.pieces], selection=selection)

    def empty_error(self) -> InputError:
        """The error for data with no rows."""
        return empty_error(self.role, self.selection)

    def taken_with(self, na_values: NaValues, selection: Selection, others: Sequence[str]) -> "Dataset":
        """Check the names in `where` and `weight`, and give each piece the na_values, selection and time zones."""
        if selection.where:
            self._check_no_names(selection.where.constant_subjects)
            types = [self._types_of(name, "where") for name in selection.where.names]
            zone = first_zone(data_type for by_file in types for data_type in by_file.values())
            selection = replace(selection, where=selection.where.in_zone(zone))
        if selection.weight is not None:
            for origin, data_type in self._types_of(selection.weight, "weight").items():
                NumberColumn(selection.weight).check_type(data_type, origin)
        periods = {name: period for name in others if (period := Period.parse(name))}
        found = {name: first_zone(self._column_types(period.column).values()) for name, period in periods.items()}
        zones = {name: zone for name, zone in found.items() if zone}
        if not (selection or zones or na_values.texts):
            return self
        pieces = [replace(piece, na_values=na_values, selection=selection, zones=zones) for piece in self.pieces]
        return replace(self, pieces=pieces, selection=selection, selects_rows=self.selects_rows or bool(selection))

    def identity(self, wanted: Wanted) -> list[Input]:
        """Identify the data by its files, or by a hash of the wanted columns if it is in memory."""
        if self.inputs is None:
            if wanted not in self._hashed:  # cached, since hashing reads every row and is asked for twice
                self._hashed[wanted] = _content(self.pieces, wanted)
            return [self._hashed[wanted]]
        where = self.selection.where
        return [FilteredInput(one, where.text) if where else one for one in self.inputs]

    def stored_names(self, name: str) -> set[str]:
        """Every spelling of a column's name in the files, and any aliases of that column."""
        spellings = set()
        for origin, schema in self.schemas.items():
            paths = paths_of(schema)
            stored = stored_name(name, list(paths), self.partition_keys[origin])
            spellings |= {stored, *(other for other, path in paths.items() if path == paths.get(stored))}
        return spellings

    def is_among(self, name: str, names: Sequence[str]) -> bool:
        """Whether one of `names` stands for the same column, in whichever letter case."""
        spellings = self.stored_names(name)
        alike = set(map(folded, spellings))
        return any(self.stored_names(other) & spellings for other in names if folded(other) in alike)

    def needs_column(self, name: str) -> bool:
        """Whether some file must be read to learn its rows' values of a label, or of a name in `by`."""
        return any(map(self._column_types, with_period_columns([name])))

    def may_be_text(self, name: str) -> bool:
        """Whether every file has a name, and some file has it as text or as a partition key."""
        types = self._column_types(name)
        lacking = [self.partition_keys[origin] for origin in self.schemas if origin not in types]
        are_keys = all(stored_name(name, (), keys) in keys for keys in lacking)
        return are_keys and (bool(lacking) or any(map(is_text, types.values())))

    def check_label(self, label: str) -> None:
        """Refuse a label that some file lacks, or holds in a type that cannot name classes."""
        for origin, data_type in self._types_of(label, "label").items():
            check_label_type(data_type, label, origin)

    def check_groups(self, by: Sequence[str], option: str = "by") -> None:
        """Refuse a name in `by` that some file lacks, or holds in a type that cannot name groups."""
        for name in by:
            period = Period.parse(name)
            if self._has(name) or not (period or is_file(name)):
                for origin, data_type in self._types_of(name, option).items():
                    check_group_type(data_type, name, origin)
            elif period:
                for origin, data_type in self._types_of(period.column, option).items():
                    period.check_type(data_type, origin)
            elif self.pieces[0].uri is None:
                raise InputError(f"The {self.role} is in memory, so {name} has no files to name. Group by a column.")

    def check_excluded(self, exclude: Sequence[str]) -> None:
        """Refuse a name in `exclude` that no file has, since the column that was meant would be a feature."""
        lacking = [name for name in exclude if not self._has(name)]
        if lacking:
            names = next(iter(self.schemas.values())).names
            raise InputError(
                f"The {self.role} has no column {listing(lacking)}. Set exclude (--exclude) to any of {listing(names)}."
            )

    def check_kept(self, keep: Sequence[str]) -> None:
        """Refuse a name in `keep` that some file lacks."""
        for name in keep:
            self._types_of(name, "keep")

    def kept_types(self, keep: Sequence[str]) -> dict[str, pa.DataType]:
        """For each name in `keep`, a plain type that holds its values in every file. A partition key is text."""
        return {name: _common_type(name, list(self._types_of(name, "keep").values())) for name in keep}

    def _check_no_names(self, constants: Sequence[str]) -> None:
        for name in filter(self._has, constants):
            raise InputError(
                f"In where (--where), {name!r} in single quotes is a constant, so that test is the same for every "
                f'row. Write "{name}", in double quotes, for the column.'
            )

    def _has(self, name: str) -> bool:
        return bool(self._column_types(name) or self.stored_names(name) & self.all_partition_keys)

    def _column_types(self, name: str) -> dict[str, pa.DataType]:
        """A name's type in each schema that has the name as a column or a struct's member."""
        types = {}
        for origin, (names, fields) in self._names_and_fields.items():
            stored = stored_name(name, names, self.partition_keys[origin])
            if names.count(stored) > 1:
                raise InputError(f"{origin} has several columns called {name!r}. Rename all but one.")
            if stored in names:
                types[origin] = fields.field(stored).type
        return types

    @cached_property
    def _names_and_fields(self) -> dict[str, tuple[list[str], pa.Schema]]:
        """Each schema's columns and struct members. Cached, since even listing a wide table's names takes a while."""
        expanded = {origin: with_members(schema) for origin, schema in self.schemas.items()}
        return {origin: (fields.names, fields) for origin, fields in expanded.items()}

    def _types_of(self, name: str, option: str) -> dict[str, pa.DataType]:
        """As `_column_types`, but every other schema must have it as a partition key."""
        types = self._column_types(name)
        for origin, schema in self.schemas.items():
            keys = self.partition_keys[origin]
            if origin not in types and stored_name(name, (), keys) not in keys:
                subject = "The label" if option == "label" else "The name"
                choices = listing([*sorted(keys), *reversed(schema.names)])
                remedy = QUOTING if option == "where" else f"Set {option} (--{option}) to one of"
                raise InputError(
                    f"{subject} {name!r} is neither a column nor a partition key of {origin}. {remedy} {choices}."
                )
        return types


def empty_error(role: str, selection: Selection) -> InputError:
    """The error for data with no rows, or with no selected row."""
    if selection.where:
        with_weight = "" if selection.weight is None else " with a weight above 0"
        return InputError(
            f"The {role} is empty: the condition in where (--where) is true of no row{with_weight}. Check the "
            f"condition {selection.where.text!r}."
        )
    if selection.weight is not None:
        return InputError(f"The {role} is empty: no row has a weight above 0. Check the column {selection.weight!r}.")
    return InputError(f"The {role} is empty: it has no rows. Check that the data is written.")


def _common_type(name: str, types: Sequence[pa.DataType]) -> pa.DataType:
    values = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types]
    schemas = [pa.schema({name: WITHOUT_VIEWS.get(kind, kind)}) for kind in values]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0] if schemas else pa.string()
    except pa.ArrowException as error:
        raise InputError(
            f"The column {name!r} in keep (--keep) has different types in different files ({error}). Leave it out."
        ) from None


def _content(pieces: Sequence[Piece], wanted: Wanted) -> Input:
    """Hash a table's contents. Saved files record this hash, so it must not change between versions."""

    def buffers() -> Iterator[Any]:
        for piece in pieces:
            for batch in piece.read(wanted):
                yield from batch.values
                yield batch.codes
                yield repr(batch.keys).encode()
                yield from (array for array in (batch.selected, batch.weights) if array is not None)

    return TableInput(sha256_of(buffers()), rows=sum(piece.rows for piece in pieces))
