"""Connect to S3, GCS, Azure and other stores, and retry their errors. Each process uses its own credentials."""

import os
import random
import re
import time
from functools import cache
from urllib.parse import urlsplit

import pyarrow as pa
from pyarrow import fs

from osls_dask import timeouts
from osls_dask.errors import InputError

# pyarrow raises a plain OSError for a refusal, an outage and a corrupt page alike, so only the text tells them apart.
DENIED = re.compile(
    r"ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT|NO_SUCH_BUCKET|PERMISSION_DENIED|UNAUTHENTICATED"
    r"|HTTP status (301|400|401|403)|ExpiredToken|InvalidToken|Azure Error: \[[^]]*\] 40[013] "
)
NETWORK = re.compile(r"AWS Error|google::cloud|Azure Error|HDFS|When resolving region")
AZURE_SCHEMES = ("abfs", "abfss")
OBJECT_SCHEMES = ("s3", "gs", "gcs", *AZURE_SCHEMES)  # stores whose folders are only prefixes of names
CREDENTIALS = {
    "s3": " (AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION; AWS_REQUEST_PAYER if the reader pays)",
    "gs": " (GOOGLE_APPLICATION_CREDENTIALS)",
    **dict.fromkeys(AZURE_SCHEMES, " (AZURE_STORAGE_ACCOUNT_KEY, AZURE_STORAGE_SAS_TOKEN or an identity)"),
}
GCS_RETRY_SECONDS = 5  # for pyarrow's own retries, which would otherwise last 15 minutes whatever our limit is
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 4


def connect_to_azure(host: str) -> tuple[fs.FileSystem, str]:
    """The file system and the container of abfs://CONTAINER@ACCOUNT.dfs.core.windows.net, or of abfs://CONTAINER."""
    container, _, domain = host.partition("@")
    named_account, _, service = domain.partition(".")
    if "." in container:  # abfs://ACCOUNT.dfs.core.windows.net/CONTAINER, whose path begins with the container
        named_account, _, service = container.partition(".")
        container = ""
    settings = _connection_settings()
    account = named_account or settings.get("accountname") or _variable("ACCOUNT_NAME", "ACCOUNT")
    if not account:
        raise InputError(
            f"abfs://{host} names no account. Give abfs://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH, or set "
            "AZURE_STORAGE_ACCOUNT_NAME."
        )
    if settings.get("accountname", account) != account:  # the connection string is for another account
        settings = {}
    options = _credentials(settings) | _endpoints(settings, service.partition(".")[2])
    return fs.AzureFileSystem(account, **options), container


def _variable(*names: str) -> str | None:
    return next(filter(None, (os.environ.get(f"AZURE_STORAGE_{name}") for name in names)), None)


def _connection_settings() -> dict[str, str]:
    pairs = (part.partition("=") for part in (_variable("CONNECTION_STRING") or "").split(";"))
    return {name.strip().lower(): value.strip() for name, _, value in pairs if value}


def _credentials(settings: dict[str, str]) -> dict[str, str]:
    """With neither a key nor a token, Azure's library looks for an identity."""
    if key := settings.get("accountkey") or _variable("ACCOUNT_KEY", "KEY"):
        return {"account_key": key}
    if token := settings.get("sharedaccesssignature") or _variable("SAS_TOKEN"):
        return {"sas_token": "?" + token.removeprefix("?")}
    return {}


def _endpoints(settings: dict[str, str], suffix: str) -> dict[str, str]:
    """Azure's endpoint options. pyarrow puts the account before an authority that starts with a dot, else after it."""
    endpoint = urlsplit(settings.get("blobendpoint", ""))
    if endpoint.path.strip("/"):
        addresses = dict.fromkeys(("blob_storage_authority", "dfs_storage_authority"), endpoint.netloc)
        return addresses | dict.fromkeys(("blob_storage_scheme", "dfs_storage_scheme"), endpoint.scheme)
    suffix = suffix or endpoint.netloc.partition(".blob.")[2] or settings.get("endpointsuffix", "core.windows.net")
    return {"blob_storage_authority": f".blob.{suffix}", "dfs_storage_authority": f".dfs.{suffix}"}


def s3_endpoint() -> str | None:
    """The S3 endpoint that this process's environment names, for a store other than AWS."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None
    if endpoint and "@" in endpoint:
        raise InputError("AWS_ENDPOINT_URL must not hold credentials. Use AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    return endpoint


def s3_region() -> str:
    """The S3 region that this process's environment names, or else AWS's default."""
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"


def requester_pays() -> bool:
    """Whether this process agrees to be charged for its requests to S3."""
    return os.environ.get("AWS_REQUEST_PAYER", "").lower() in ("requester", "true")


@cache
def connect(store: str, endpoint: str | None) -> tuple[fs.FileSystem, str]:
    """Return a store's file system, and the prefix that its paths need."""
    if not store:
        return fs.LocalFileSystem(), ""
    scheme, _, host = store.partition("://")
    if scheme == "s3" and requester_pays():
        return _connect_as_payer(endpoint), host
    if scheme == "s3" and endpoint:  # pyarrow reads no such variable itself; without a region it would ask EC2
        return fs.S3FileSystem(endpoint_override=endpoint, region=s3_region()), host
    if scheme in AZURE_SCHEMES:
        return connect_to_azure(host)
    settings = f"?retry_limit_seconds={GCS_RETRY_SECONDS}" if scheme in ("gs", "gcs") else ""
    try:
        filesystem, root = fs.FileSystem.from_uri(f"{store}/{settings}")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        filesystem, root = _connect_through_fsspec(store, scheme)
    return filesystem, root.rstrip("/")


def _connect_as_payer(endpoint: str | None) -> fs.FileSystem:
    try:
        from osls_dask.lake.storage.requester_pays import connect_as_payer
    except ImportError as error:
        raise InputError(
            f"AWS_REQUEST_PAYER needs s3fs ({error}). Run pip install s3fs on the driver and the workers, or unset it."
        ) from None
    return connect_as_payer(endpoint, s3_region())


def _connect_through_fsspec(store: str, scheme: str) -> tuple[fs.FileSystem, str]:
    import fsspec

    try:
        filesystem, root = fsspec.url_to_fs(f"{store}/")
    except (ImportError, ValueError) as error:
        raise InputError(
            f"{scheme}:// is not supported by pyarrow or by the installed fsspec ({error}). "
            "Check the URL, or install its fsspec package on the driver and the workers."
        ) from None
    return fs.PyFileSystem(fs.FSSpecHandler(filesystem)), root


def is_outside_fault(error: BaseException) -> bool:
    """Whether an error comes from the disk, the network or the store, and not from a file's bytes."""
    if not isinstance(error, OSError):
        return False
    return bool(error.errno or type(error) is not OSError or NETWORK.search(str(error)))


class Outage:
    """Decides, error by error, whether an operation on a remote store is tried again."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.end()

    def end(self) -> None:
        """The store has answered, so its next error starts the wait afresh."""
        self._pause = FIRST_PAUSE_SECONDS
        self._since: float | None = None

    def wait_or_raise(self, error: OSError) -> None:
        """Pause and return if the error may be transient. Otherwise raise the error, or a more helpful one."""
        if isinstance(error, PermissionError) or (is_outside_fault(error) and DENIED.search(str(error))):
            credentials = CREDENTIALS.get(self._name.partition("://")[0], "")
            raise InputError(
                f"The store refused access to {self._name} ({error}). Check the bucket's name, and that the driver "
                f"and every worker have credentials{credentials} that allow this path."
            ) from None
        if isinstance(error, FileNotFoundError | IsADirectoryError) or not is_outside_fault(error):
            raise error
        self._since = self._since or time.monotonic()
        if time.monotonic() - self._since > timeouts.wait_seconds():
            raise ConnectionError(
                f"The store of {self._name} has not answered for {timeouts.wait_seconds():g} s ({error}). Check the "
                f"store and its address (for S3: AWS_ENDPOINT_URL), or raise {timeouts.VARIABLE}."
            ) from None
        time.sleep(self._pause * random.uniform(0.5, 1))  # so that the workers do not all come back at once
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
