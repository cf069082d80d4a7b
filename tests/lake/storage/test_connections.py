"""What a URL and the environment make of a connection. Nothing is asked of any store."""

import os

import pytest

from osls_dask import InputError
from osls_dask.lake.storage import stores

PUBLIC = {"blob_storage_authority": ".blob.core.windows.net", "dfs_storage_authority": ".dfs.core.windows.net"}
CHINA = {name: value.replace("windows.net", "chinacloudapi.cn") for name, value in PUBLIC.items()}
STRING = "DefaultEndpointsProtocol=https;AccountName=ours;AccountKey=a2V5==;EndpointSuffix=core.chinacloudapi.cn"


@pytest.fixture
def connect(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AZURE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(stores.fs, "AzureFileSystem", lambda account, **options: (account, options))

    def with_variables(host, variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"AZURE_STORAGE_{name}", value)
        return stores.connect_to_azure(host)

    return with_variables


@pytest.mark.parametrize(
    ("host", "variables", "options", "container"),
    [
        ("box@ours.dfs.core.windows.net", {}, PUBLIC, "box"),
        ("ours.blob.core.windows.net", {"KEY": "a2V5"}, {"account_key": "a2V5", **PUBLIC}, ""),
        ("box", {"ACCOUNT_NAME": "ours", "SAS_TOKEN": "sig=1"}, {"sas_token": "?sig=1", **PUBLIC}, "box"),
        ("box", {"CONNECTION_STRING": STRING}, {"account_key": "a2V5==", **CHINA}, "box"),
        ("box@ours.dfs.core.windows.net", {"CONNECTION_STRING": STRING.replace("ours", "theirs")}, PUBLIC, "box"),
    ],
)
def test_the_forms_of_an_azure_url(connect, host, variables, options, container):
    assert connect(host, variables) == (("ours", options), container)


def test_an_azure_url_with_no_account_is_refused(connect):
    with pytest.raises(InputError, match="names no account"):
        connect("box", {})


def test_the_wait_for_google_cloud_storage_is_ours():
    filesystem, root = stores.connect("gs://anonymous@bucket", None)
    _, (options,) = filesystem.__reduce__()
    assert (root, options["retry_time_limit"].total_seconds()) == ("bucket", stores.GCS_RETRY_SECONDS)
