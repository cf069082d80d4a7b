"""What a model holds, and its place in the archive."""

from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

import numpy as np

from osls_dask.lake.columns import Column
from osls_dask.lake.labels import Label
from osls_dask.lake.location import Location, PathLike
from osls_dask.maths.blocks import BLOCK_KINDS
from osls_dask.maths.feature_map import FeatureMap, Scaling, arrays_of
from osls_dask.maths.summary import KeySummary, Moments, packed_size
from osls_dask.maths.warnings import Notice
from osls_dask.store.archive import Archive, read_archive, write_archive
from osls_dask.store.shapes import check_shape

MANIFEST_SHAPE = {
    "label": str,
    "columns": [{"name": str, "length": (int, type(None)), "rows_missing": int}],
    "blocks": [{"kind": str}],
    "classes": [
        {"label": (str, bool, Integral), "rows": int, "rows_dropped": int, "rows_set_aside": int, "sample_rows": [int]}
    ],
    "rows_unlabelled": int,
    "rows_on_gpu": int,
    "warnings": [{"code": str, "message": str}],
    "settings": {"seed": int},
    "inputs": [{}],
}


@dataclass(frozen=True, eq=False)
class ModelContents:
    label: str
    columns: tuple[Column, ...]
    feature_map: FeatureMap
    labels: list[Label]
    summaries: list[KeySummary]  # one a label
    rows_dropped: list[int]  # for each label, the rows with a missing value
    rows_set_aside: list[int]  # for each label, the rows that shaped the feature map and are in no summary
    rows_missing: list[int]  # for each column, the dropped rows in which it was missing
    rows_unlabelled: int
    rows_on_gpu: int
    warnings: list[Notice]
    settings: dict[str, Any]  # the options of the fit
    inputs: list[dict[str, Any]]

    @property
    def seed(self) -> int:
        return int(self.settings["seed"])

    def column_rows(self) -> list[dict[str, Any]]:
        pairs = zip(self.columns, self.rows_missing, strict=True)
        return [{**column._asdict(), "rows_missing": missing} for column, missing in pairs]

    def class_rows(self) -> list[dict[str, Any]]:
        parts = zip(self.labels, self.summaries, self.rows_dropped, self.rows_set_aside, strict=True)
        return [
            {"label": label, "rows": summary.count, "rows_dropped": dropped, "rows_set_aside": set_aside}
            for label, summary, dropped, set_aside in parts
        ]


def write_model(model: ModelContents, path: PathLike) -> None:
    arrays = {f"scaling/{name}": array for name, array in arrays_of(model.feature_map.scaling).items()}
    for i, block in enumerate(model.feature_map.blocks):
        arrays |= {f"blocks/{i}/{name}": array for name, array in arrays_of(block).items()}
    classes = []
    for i, (entry, summary) in enumerate(zip(model.class_rows(), model.summaries, strict=True)):
        classes.append(entry | {"sample_rows": [sample.count for sample in summary.samples]})
        arrays |= {f"classes/{i}/total": summary.total, f"classes/{i}/held_out": summary.held_out}
        for half, sample in zip("ab", summary.samples, strict=True):
            arrays |= {f"classes/{i}/{half}/mean": sample.mean, f"classes/{i}/{half}/covariance": sample.covariance}
    manifest = {
        "kind": "model",
        "label": model.label,
        "columns": model.column_rows(),
        "blocks": [{"kind": block.kind} for block in model.feature_map.blocks],
        "fingerprint": model.feature_map.fingerprint,
        "classes": classes,
        "rows_unlabelled": model.rows_unlabelled,
        "rows_on_gpu": model.rows_on_gpu,
        "warnings": [warning._asdict() for warning in model.warnings],
        "settings": model.settings,
        "inputs": model.inputs,
    }
    write_archive(Location.parse(path), manifest, arrays)


def read_model(path: PathLike) -> ModelContents:
    return read_archive(Location.parse(path), _parse_model)


def _parse_model(archive: Archive) -> ModelContents:
    manifest = archive.manifest
    if manifest["kind"] != "model":
        raise ValueError("its manifest is not that of a model")
    check_shape(manifest, MANIFEST_SHAPE)
    columns = tuple(Column(column["name"], column["length"]) for column in manifest["columns"])
    classes, labels = manifest["classes"], [entry["label"] for entry in manifest["classes"]]
    if not labels or labels != sorted(set(labels)) or len({type(label) for label in labels}) > 1:
        raise ValueError("its labels are not sorted, distinct and of one type")
    if len({column.name for column in columns}) < len(columns) or any(column.length == 0 for column in columns):
        raise ValueError("its columns are not distinct, or hold nothing")
    if not manifest["inputs"]:
        raise ValueError("it lists no inputs")
    feature_map = _read_feature_map(archive, sum(column.width for column in columns))
    return ModelContents(
        label=manifest["label"],
        columns=columns,
        feature_map=feature_map,
        labels=labels,
        summaries=[_read_summary(archive, f"classes/{i}", entry, feature_map.width) for i, entry in enumerate(classes)],
        rows_dropped=[entry["rows_dropped"] for entry in classes],
        rows_set_aside=[entry["rows_set_aside"] for entry in classes],
        rows_missing=[column["rows_missing"] for column in manifest["columns"]],
        rows_unlabelled=manifest["rows_unlabelled"],
        rows_on_gpu=manifest["rows_on_gpu"],
        warnings=[Notice(warning["code"], warning["message"]) for warning in manifest["warnings"]],
        settings=manifest["settings"],
        inputs=manifest["inputs"],
    )


def _read_feature_map(archive: Archive, n_inputs: int) -> FeatureMap:
    scaling = Scaling(*(archive.array(f"scaling/{entry.name}", (n_inputs,)) for entry in fields(Scaling)))
    kinds = [BLOCK_KINDS[block["kind"]] for block in archive.manifest["blocks"]]
    blocks = [kind(*(archive.array(f"blocks/{i}/{f.name}") for f in fields(kind))) for i, kind in enumerate(kinds)]
    feature_map = FeatureMap(scaling, tuple(blocks))
    if feature_map.fingerprint != archive.manifest["fingerprint"]:
        raise ValueError("its feature map does not match its fingerprint")
    return feature_map


def _read_summary(archive: Archive, folder: str, entry: dict[str, Any], width: int) -> KeySummary:
    rows, counts = entry["rows"], entry["sample_rows"]
    if not 0 < sum(counts) <= rows:
        raise ValueError(f"the counts of {folder} do not add up")

    def array(name: str, *shape: int) -> np.ndarray:
        return archive.array(f"{folder}/{name}", shape)

    a, b = (
        Moments(count, array(f"{half}/mean", width), array(f"{half}/covariance", packed_size(width)))
        for half, count in zip("ab", counts, strict=True)
    )
    return KeySummary(rows, array("total", width), (a, b), array("held_out", 2, width))
