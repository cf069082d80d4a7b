"""Tests against real programs. `make test-services` installs those and runs these."""

import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def installed():
    def find(name):
        path = Path(sys.prefix) / "services" / name
        assert path.exists(), f"{path} is missing; run `make test-services`"
        return path

    return find


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", "A service test may not be skipped."
    return report
