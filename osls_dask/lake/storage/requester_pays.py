"""S3 buckets whose reader pays. pyarrow cannot send the header that agrees to it, so these go through s3fs."""

from typing import Any

import pyarrow as pa
import s3fs
from botocore.exceptions import BotoCoreError, NoCredentialsError
from pyarrow import fs


def connect_as_payer(endpoint: str | None, region: str) -> fs.FileSystem:
    """A file system whose every request agrees to be charged."""
    if endpoint and "://" not in endpoint:
        endpoint = f"https://{endpoint}"
    store = _Store(
        endpoint_url=endpoint,
        client_kwargs={"region_name": region},
        config_kwargs={"retries": {"total_max_attempts": 1}},  # `Outage` does the retrying
        s3_additional_kwargs={"RequestPayer": "requester"},
        requester_pays=True,
        use_listings_cache=False,  # other processes write too
        default_cache_type="none",  # the readers ask for just what they need
    )
    return fs.PyFileSystem(_Handler(store))


class _Store(s3fs.S3FileSystem):
    """Raises an OSError for an unreachable store, as the other file systems do."""

    async def _call_s3(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super()._call_s3(*arguments, **options)
        except NoCredentialsError as error:
            raise PermissionError(str(error)) from None
        except BotoCoreError as error:
            raise ConnectionError(str(error)) from None


class _Handler(fs.FSSpecHandler):
    """pyarrow's adapter for fsspec, with two of its methods corrected."""

    def open_input_file(self, path: str) -> pa.NativeFile:
        """pyarrow would take a denial or an outage for a missing file."""
        return pa.PythonFile(self.fs.open(path, "rb"), mode="r")

    @staticmethod
    def _create_file_info(path: str, info: dict[str, Any]) -> fs.FileInfo:
        """pyarrow would drop the file's time, by which a checkpoint knows that it has changed."""
        return fs.FSSpecHandler._create_file_info(path, info | {"mtime": info.get("LastModified")})
