"""An Iceberg table's snapshot. pyiceberg decodes the metadata, but every file is fetched through our own stores."""

import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFileContent, FileFormat, ManifestContent, read_manifest_list
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.table.metadata import TableMetadata

from osls_dask.errors import InputError
from osls_dask.lake.readers.snapshots.columns import TableColumn
from osls_dask.lake.readers.snapshots.deletions import Blob, PositionDeletes, blobs_by_data_file
from osls_dask.lake.readers.snapshots.iceberg_bounds import arrow_values, file_bounds, manifest_bounds
from osls_dask.lake.readers.snapshots.iceberg_metadata import Home, current_metadata, read_metadata, read_whole
from osls_dask.lake.readers.snapshots.snapshot import LiveFile, Snapshot, Table
from osls_dask.lake.selection.condition import Condition
from osls_dask.lake.storage.listing import DataFile
from osls_dask.lake.storage.location import Location, look_up_each
from osls_dask.lake.storage.table_formats import ICEBERG_METADATA

Blobs = dict[str, dict[str, list[Blob]]]  # by the path of a Puffin file, and then by that of a data file


def read_iceberg(given: Any, where: Condition | None) -> Snapshot:
    """Takes the Location of the table's folder or of a metadata file, or a pyiceberg Table."""
    location = given if isinstance(given, Location) else Location.parse(given.metadata_location)
    try:
        if not isinstance(given, Location):
            file, metadata = location, given.metadata
        elif ICEBERG_METADATA.search(location.path):
            file, metadata = location, read_metadata(location)
        else:
            file, metadata = current_metadata(location)
        return _Log(Home.find(file, metadata), metadata, where).snapshot()
    except (InputError, ConnectionError, MemoryError):
        raise
    except Exception as error:  # pyiceberg has no error of its own for a damaged file
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"pyiceberg cannot read the table {location} ({type(error).__name__}: {cause}). Check that its metadata "
            "is whole and can be read, or export its rows to Parquet."
        ) from None


class _Fetched:
    """One file in memory, which stands for pyiceberg's FileIO and for its InputFile."""

    def __init__(self, location: Location) -> None:
        self._content = read_whole(location)

    def new_input(self, _: str) -> "_Fetched":
        return self

    def open(self) -> io.BytesIO:
        return io.BytesIO(self._content)


class _Log:
    """The manifests of a table's current snapshot."""

    def __init__(self, home: Home, metadata: TableMetadata, where: Condition | None) -> None:
        self._home = home
        self._metadata = metadata
        self._where = where
        self._specs = metadata.specs()
        mapping = metadata.name_mapping()
        columns = self._columns(metadata.schema().fields, mapping.root if mapping else [], are_members=False)
        self._by_id = {column.field_id: column for column in columns}
        partitions = self._identities(metadata.default_spec_id).values()
        self._table = Table(home.folder, columns, frozenset(column.name for column in partitions))

    def snapshot(self) -> Snapshot:
        """A change of columns makes no new snapshot, so the name has the schema too."""
        metadata = self._metadata
        current = metadata.current_snapshot()
        name = f"snapshot {metadata.current_snapshot_id} and schema {metadata.current_schema_id}"
        if current is None:
            return Snapshot(self._table, name, [])
        manifests = list(read_manifest_list(_Fetched(self._home.locate(current.manifest_list))))
        of_deletes = self._entries([one for one in manifests if one.content != ManifestContent.DATA])
        deletes = self._index(of_deletes)
        blobs = self._read_puffin_footers([entry.data_file for entry in of_deletes])
        of_data = [one for one in manifests if one.content == ManifestContent.DATA]
        of_data = self._pruned(of_data, [one.partition_spec_id for one in of_data], of_data, manifest_bounds)
        entries = self._entries(of_data)
        files = [entry.data_file for entry in entries]
        entries = self._pruned(entries, [file.spec_id for file in files], files, file_bounds)
        entries.sort(key=lambda entry: (entry.sequence_number or 0, entry.data_file.file_path))
        return Snapshot(self._table, name, [self._live_file(entry, deletes, blobs) for entry in entries])

    def _columns(self, fields: Sequence[Any], mapped: Sequence[Any], are_members: bool) -> tuple[TableColumn, ...]:
        """`mapped` has the names by which they are found in files without ids."""
        by_id = {one.field_id: one for one in mapped}
        columns = []
        for field in fields:
            own = by_id.get(field.field_id)
            data_type = schema_to_pyarrow(field.field_type, include_field_ids=False)
            members = field.field_type.fields if field.field_type.is_struct else ()
            default = None
            if field.initial_default is not None:
                if are_members or not field.field_type.is_primitive:
                    raise self._refusal(f"a default value within a struct, for {field.name!r}")
                default = arrow_values([field.initial_default], data_type)[0]
            below = self._columns(members, [] if own is None else own.fields, are_members=True)
            names = () if own is None else tuple(own.names)
            columns.append(TableColumn(field.name, data_type, field.field_id, names, below, default))
        return tuple(columns)

    def _identities(self, spec_id: int) -> dict[int, TableColumn]:
        """The columns whose values are those of a spec's partitions, by their places in it."""
        fields = enumerate(self._specs[spec_id].fields)
        sources = {place: field.source_id for place, field in fields if str(field.transform) == "identity"}
        return {place: self._by_id[source] for place, source in sources.items() if source in self._by_id}

    def _entries(self, manifests: Sequence[Any]) -> list[Any]:
        by_location = {self._home.locate(manifest.manifest_path): manifest for manifest in manifests}

        def fetch(location: Location) -> list[Any]:
            return list(by_location[location].fetch_manifest_entry(_Fetched(location), discard_deleted=True))

        return [entry for entries in look_up_each(fetch, list(by_location)) for entry in entries]

    def _pruned(self, items: list[Any], specs: list[int], parts: list[Any], bounds_of: Callable[..., Any]) -> list[Any]:
        """The items in whose parts, which are manifests or data files, `where` may be true."""
        by_spec = defaultdict(list)
        for index, spec_id in enumerate(specs):
            by_spec[spec_id].append(index)
        kept = []
        for spec_id, indices in by_spec.items():
            own = partial(bounds_of, self._metadata.schema(), self._specs[spec_id], [parts[index] for index in indices])
            verdicts = self._table.may_hold(self._where, len(indices), own)
            kept += [items[index] for index, may_hold in zip(indices, verdicts, strict=True) if may_hold]
        return kept

    def _index(self, entries: Sequence[Any]) -> DeleteFileIndex:
        index = DeleteFileIndex()
        for entry in entries:
            if entry.data_file.content == DataFileContent.EQUALITY_DELETES:
                raise self._refusal("equality deletes")
            index.add_delete_file(entry, entry.data_file.partition)
        return index

    def _read_puffin_footers(self, files: Sequence[Any]) -> Blobs:
        by_path = {file.file_path: self._data_file(file) for file in files if file.file_format == FileFormat.PUFFIN}
        locations = [file.location for file in by_path.values()]
        footers = look_up_each(lambda location: location.retrying(partial(blobs_by_data_file, location)), locations)
        return dict(zip(by_path, footers, strict=True))

    def _live_file(self, entry: Any, index: DeleteFileIndex, blobs: Blobs) -> LiveFile:
        file = entry.data_file
        if file.file_format != FileFormat.PARQUET:
            raise self._refusal(f"data files in the {file.file_format.name} format")
        constants: dict[str, pa.Scalar] = {
            column.name: arrow_values([file.partition[place]], column.type)[0]
            for place, column in self._identities(file.spec_id).items()
        }
        deletes = index.for_data_file(entry.sequence_number or 0, file, file.partition)
        return LiveFile(self._data_file(file), constants, self._deletions(file, deletes, blobs) if deletes else None)

    def _deletions(self, file: Any, deletes: set[Any], blobs: Blobs) -> PositionDeletes:
        """pyiceberg gives each data file all the Puffin files of its partition, so their footers must choose."""
        parquet_files, vectors = [], []
        for delete in sorted(deletes, key=lambda delete: delete.file_path):
            if delete.file_format == FileFormat.PUFFIN:
                vectors += blobs[delete.file_path].get(file.file_path, [])
            elif delete.file_format == FileFormat.PARQUET:
                parquet_files.append(self._data_file(delete))
            else:
                raise self._refusal(f"delete files in the {delete.file_format.name} format")
        return PositionDeletes(file.file_path, tuple(parquet_files), tuple(vectors))

    def _data_file(self, file: Any) -> DataFile:
        if file.key_metadata:
            raise self._refusal("encrypted files")
        return DataFile(self._home.locate(file.file_path), file.file_size_in_bytes, None)

    def _refusal(self, feature: str) -> InputError:
        return InputError(
            f"The Iceberg table {self._home.folder} has {feature}, which osls-dask cannot honour. Rewrite its data "
            "files as plain Parquet, as Spark's rewrite_data_files does, or export its rows."
        )
