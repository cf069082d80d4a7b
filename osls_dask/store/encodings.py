"""An encoding's place in a model's archive."""

from dataclasses import replace

import numpy as np

from osls_dask.lake.encoding.categories import CategoryColumn, VerbatimLevels
from osls_dask.lake.encoding.column import Column
from osls_dask.lake.encoding.encoding import Encoding
from osls_dask.lake.encoding.layout import Layout
from osls_dask.lake.encoding.text import normal_text
from osls_dask.store.archive import Archive
from osls_dask.store.manifests import EncodingEntry


def encoding_arrays(encoding: Encoding) -> dict[str, np.ndarray]:
    """Its arrays, by their names in an archive."""
    return {"scaling/centre": encoding.centre, "scaling/scale": encoding.scale}


def encoding_entry(encoding: Encoding) -> EncodingEntry | None:
    """All else about it, if there is more."""
    if encoding.is_plain:
        return None
    is_normal = not any(isinstance(column, CategoryColumn) and column.verbatim for column in encoding.columns)
    return EncodingEntry(
        dict(encoding.squeezes), dict(encoding.levels), encoding.flagged, is_normal and bool(encoding.levels)
    )


def read_encoding(archive: Archive, layout: Layout, entry: EncodingEntry | None) -> Encoding:
    """Read what those two gave. Raises ValueError for whatever does not hold together."""
    entry = entry or EncodingEntry({}, {}, ())
    centre = archive.array("scaling/centre", (layout.n_inputs,))
    scale = archive.array("scaling/scale", (layout.n_inputs,))
    if not (scale > 0).all() or not all(squeeze.knee > 0 for squeeze in entry.squeezes.values()):
        raise ValueError("a column's scale is not above 0")
    if not entry.normal_levels:
        layout = replace(layout, features=tuple(_as_verbatim(column, entry) for column in layout.features))
    return Encoding(layout, centre, scale, entry.squeezes, entry.levels, entry.flagged)


def _as_verbatim(column: Column, entry: EncodingEntry) -> Column:
    if not isinstance(column, CategoryColumn):
        return column
    levels = entry.levels[column.name]
    texts = {text: code for code, text in reversed(levels.named) if text is not None}
    named = {normal_text(text): code for text, code in texts.items()}
    return replace(column, verbatim=VerbatimLevels(frozenset(levels.known.tolist()), named, named == texts))
