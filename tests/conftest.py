import pytest
from hypothesis import settings

import osls_dask as osls
from tests import oracle

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def client():
    """Two worker processes. It is not the current client, so tests that do not name it run on threads."""
    from distributed import Client, LocalCluster  # not at the top, so that the back ends' tests need no Dask

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def lake(tmp_path_factory):
    """source/ and target/, in several files of several row groups. The target is 40%, 25%, 15% and 20% unknown."""
    root = tmp_path_factory.mktemp("lake")
    tables = {"source": oracle.table([4000] * 3), "target": oracle.table([8000, 5000, 3000, 4000], 1, labelled=False)}
    for name, frame in tables.items():
        (root / name).mkdir()
        for part, start in enumerate(range(0, len(frame), 1500)):
            frame[start : start + 1500].to_parquet(root / name / f"part-{part}.parquet", row_group_size=400)
    return root


@pytest.fixture(scope="session")
def model(lake):
    return osls.fit(lake / "source", "label", n_features=128)
