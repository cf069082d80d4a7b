"""The command against a real tls:// scheduler and worker, with certificates made here."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

import osls_dask as osls
from tests.services import jobs, servers

pytestmark = pytest.mark.service
TLS = "DASK_DISTRIBUTED__COMM__TLS__"


def certify(folder, name, authority=None):
    made = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}", "-days", "2", "-nodes"]
    signed = ["-CA", f"{authority}.pem", "-CAkey", f"{authority}.key", "-addext", "basicConstraints=CA:FALSE"]
    usage = signed if authority else ["-addext", "keyUsage=keyCertSign"]
    line = ["openssl", "req", "-x509", "-newkey", "rsa:2048", *made, *usage]
    subprocess.run(line, cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def secure(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("tls")
    for names in (["ca"], ["member", "ca"], ["other-ca"], ["stranger", "other-ca"]):
        certify(folder, *names)
    model.save(folder / "model.osls")
    file = folder / "scheduler.json"
    shared = [
        *("--protocol=tls", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"),
        *(f"--tls-ca-file={folder}/ca.pem", f"--tls-cert={folder}/member.pem", f"--tls-key={folder}/member.key"),
        f"--scheduler-file={file}",
    ]
    dask, env = [sys.executable, "-m", "dask"], servers.environment()
    with (
        servers.running([*dask, "scheduler", "--port=0", *shared], folder / "scheduler.log", env),
        servers.running([*dask, "worker", "--nthreads=1", *shared], folder / "worker.log", env),
    ):
        jobs.until(lambda: file.exists() and file.read_text().endswith("}"))
        yield SimpleNamespace(folder=folder, file=file, address=json.loads(file.read_text())["address"])


def estimate(secure, lake, *flags, ca="ca.pem", cert="member.pem", key="member.key", **env):
    files = {"CA_FILE": ca, "CLIENT__CERT": cert, "CLIENT__KEY": key}
    env |= {TLS + name: str(secure.folder / file) for name, file in files.items() if file}
    return jobs.command("estimate", secure.folder / "model.osls", lake / "target", "--format=json", *flags, **env)


def test_an_estimate_over_tls(secure, lake, model):
    assert secure.address.startswith("tls://127.0.0.1:")
    expected = osls.estimate(model, lake / "target")
    for flags in (["--scheduler", secure.address], ["--scheduler-file", secure.file]):
        jobs.assert_same(jobs.finish(estimate(secure, lake, *flags)), expected)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"ca": None, "cert": None, "key": None}, f"needs TLS, but there is no {TLS}CA_FILE and no {TLS}CLIENT__CERT"),
        ({"cert": "absent.pem"}, "Cannot load the TLS files"),
        ({"key": "stranger.key"}, "Cannot load the TLS files"),
        ({"ca": "other-ca.pem"}, "certificate verify failed"),
        ({"cert": "stranger.pem", "key": "stranger.key"}, "TLS handshake"),
    ],
)
def test_wrong_tls_settings_are_bad_input(secure, lake, files, message):
    errors = jobs.finish(estimate(secure, lake, "--scheduler", secure.address, **files), 2)
    assert message in errors
    assert f"{TLS}CLIENT__KEY" in errors


def test_a_scheduler_file_needs_the_settings_too(secure, lake):
    assert "needs TLS" in jobs.finish(estimate(secure, lake, "--scheduler-file", secure.file, cert=None), 2)


def test_a_plain_address_is_refused_where_encryption_is_required(secure, lake):
    plain, required = secure.address.replace("tls", "tcp"), {"DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"}
    assert "Give a tls:// address" in jobs.finish(estimate(secure, lake, "--scheduler", plain, **required), 2)
