"""The option `roll_up`, which sums classes into parents: read its file, and match its labels to a model's classes."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from unicodedata import normalize

import numpy as np

from osls_dask.errors import InputError, listing
from osls_dask.lake.arguments import find_file, meant_by, read_json
from osls_dask.lake.encoding.labels import Label
from osls_dask.lake.encoding.na_values import NaValues
from osls_dask.lake.outputs import check_not_input
from osls_dask.lake.readers.csv.head import read_head
from osls_dask.lake.readers.csv.text import Span, has_text_name, line_at, open_bytes
from osls_dask.lake.readers.csv.values import Spelling
from osls_dask.lake.storage.listing import DataFile
from osls_dask.options import EstimateOptions
from osls_dask.report.parents import NO_PARENT, Parents

COLUMNS = ("label", "parent")
FORMS = 'Give JSON such as {"parent": ["label", "label"]}, or a .csv file with the columns label and parent.'


def with_roll_up_read(options: EstimateOptions, outputs: Sequence[str] = ()) -> EstimateOptions:
    """Return the options with a path in `roll_up` replaced by the file's contents."""
    if not isinstance(options.roll_up, str):
        return options
    check_not_input(outputs, options.roll_up)
    file = find_file(options.roll_up, "roll_up's JSON or CSV")
    listed = _read_table(file) if has_text_name(file.location) else read_json(file.location, FORMS)
    if not isinstance(listed, dict) or not listed:
        raise InputError(f"{file.location} names no parents for roll_up. {FORMS}")
    return type(options).pick(options.values() | {"roll_up": listed}, options._given)


def find_parents(options: EstimateOptions, labels: Sequence[Label]) -> Parents | None:
    """Match each listed label to a class. A file gives text where the classes may be integers or booleans."""
    roll_up = with_roll_up_read(options).roll_up
    if not isinstance(roll_up, Mapping):
        return None
    names = list(roll_up)
    indices = {str(label): index for index, label in enumerate(labels)}
    places = np.full(len(labels), NO_PARENT)
    unmatched = []
    for place, members in enumerate(roll_up.values()):
        for member in members:
            found = [member] if str(member) in indices else meant_by(member, labels)
            if len(found) != 1:
                unmatched.append(member)
                continue
            index = indices[str(found[0])]
            if places[index] not in (NO_PARENT, place):
                raise InputError(
                    f"roll_up (--roll-up) puts the class {labels[index]!r} under both {names[places[index]]!r} and "
                    f"{names[place]!r}. Give it one parent."
                )
            places[index] = place
    if unmatched:
        raise InputError(
            f"roll_up (--roll-up) lists {listing(unmatched)}, but the model's classes are {listing(labels, 30)}. List "
            "only those, spelt as they are there."
        )
    return Parents(names, places)


def _read_table(file: DataFile) -> dict[str, list[str]]:
    """Read a CSV file of labels and parents. Every cell stays text, so that labels such as NA and 007 survive."""
    head = read_head(file, COLUMNS, Spelling.from_options(".", NaValues(())))
    if head is None:
        return {}
    names = [name.casefold() for name in head.names]
    if any(names.count(column) != 1 for column in COLUMNS):
        raise InputError(
            f"{file.location} has the columns {listing(head.names)}. For roll_up (--roll-up), it needs one column "
            "called label and one called parent."
        )
    listed: dict[str, list[str]] = {}
    with open_bytes(Span.whole(file)) as stream:
        stream.read(head.size)
        records = csv.reader(io.TextIOWrapper(stream, "utf-8"), delimiter=head.separator, skipinitialspace=True)
        for record in records:
            cells = [cell.strip() for cell in record] + [""] * len(names)
            label, parent = (cells[names.index(column)] for column in COLUMNS)
            if any(cells[len(names) :]) or "\n" in label + parent or (parent and not label):
                line = line_at(file, head.size) - 1 + records.line_num
                raise InputError(
                    f"Line {line:,} of {file.location} has {listing(record)}. Give one "
                    "label and its parent on each line, and quote a name that holds the separator."
                )
            if parent:
                listed.setdefault(parent, []).append(label)
    _refuse_near_names(listed, file)
    return listed


def _refuse_near_names(parents: Iterable[str], file: DataFile) -> None:
    """Refuse parents that are spelt almost alike, since a typo would split one parent in two."""
    seen: dict[str, str] = {}
    for parent in parents:
        first = seen.setdefault(normalize("NFKC", parent).casefold().rstrip("."), parent)
        if first != parent:
            raise InputError(
                f"{file.location} has the parents {first!a} and {parent!a}. Spell them alike, or rename one."
            )
