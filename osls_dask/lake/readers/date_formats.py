"""Settle how each column of text that is read as times spells its dates, whatever the format of the files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from osls_dask.lake.dataset import Dataset
from osls_dask.lake.encoding.times import Dates, Period, find_dates
from osls_dask.lake.piece import Piece
from osls_dask.lake.readers.reader import Request

LOOKED_AT = 4  # pieces, whose first rows say whether all must be read
BATCH_ROWS = 65_536
PIECES_EACH = 16  # that one task reads


def with_date_formats(data: Dataset, request: Request) -> Dataset:
    """Dates in ISO form need no more than a glance. Others are all read, to find the order of their parts."""
    where = request.selection.where
    periods = [period.column for period in map(Period.parse, request.others) if period]
    names = [name for name in dict.fromkeys([*periods, *(where.time_names if where else ())]) if data.may_be_text(name)]
    if not names:
        return data
    some = data.pieces[:: -(-len(data.pieces) // LOOKED_AT)]
    (glimpsed,) = request.run_tasks("find-dates", partial(_find, names, True), [some])
    if not glimpsed:
        return data
    groups = [data.pieces[start : start + PIECES_EACH] for start in range(0, len(data.pieces), PIECES_EACH)]
    parts = request.run_tasks("read-dates", partial(_find, list(glimpsed), False), groups)
    formats = {}
    for name, dates in glimpsed.items():
        for part in parts:
            dates = dates.beside(part.get(name, dates))
        formats[name] = dates.only_format(name)
    return replace(data, pieces=[replace(piece, date_formats=formats) for piece in data.pieces])


def _find(names: Sequence[str], is_glance: bool, pieces: Sequence[Piece]) -> dict[str, Dates]:
    found: dict[str, Dates] = {}
    for piece in pieces:
        for arrays in piece.read_arrays((), names, BATCH_ROWS):
            for name in names:
                if dates := find_dates(piece.column(name, arrays), piece.origin):
                    found[name] = found.get(name, dates).beside(dates)
            if is_glance:
                break
    return found
