"""Whole jobs on emulated GPUs, alone and beside CPUs."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Client, LocalCluster, Nanny, Scheduler, SpecCluster

import osls_dask as osls
from osls_dask.cli import local_cluster
from osls_dask.lake.batch import Wanted
from osls_dask.passes.summarize import embed
from tests import emulation, oracle
from tests.emulation import emulated_gpu


@pytest.fixture(autouse=True)
def every_job_is_worth_a_gpu(request, monkeypatch):
    if "small_job" not in request.node.name:
        monkeypatch.setattr("osls_dask.passes.summarize.sweeps.GPU_SECONDS", 0)


def test_a_small_job_does_not_open_the_card(lake, model):
    with emulated_gpu(broken=True):  # whose check would fail, with a warning
        result = osls.estimate(model, lake / "target")
    assert (oracle.codes(result), devices_of(result)["gpu"]) == ([], 0)


def devices_of(result):
    return oracle.entry(result)["diagnostics"]["rows_by_device"]


@pytest.mark.service
@pytest.mark.parametrize("options", [{}, {"weighting": "optimal"}, {"closed_set": True}], ids=str)
def test_a_model_fitted_on_one_device_runs_on_the_other(lake, options):
    with emulated_gpu():
        fitting = {"n_features": 256, "classifier": "auto" if options.get("closed_set") else "none"}
        models = [osls.fit(lake / "source", "label", device=device, **fitting) for device in ("cpu", "gpu")]
        results = [
            osls.estimate(model, lake / "target", device=device, **options)
            for model in models
            for device in ("cpu", "auto")
        ]
    assert [model._describe()["rows_on_gpu"] for model in models] == [0, 12_000]
    assert [devices_of(result) for result in results] == [{"cpu": 20_000, "gpu": 0}, {"cpu": 0, "gpu": 20_000}] * 2
    assert "20,000 on GPUs" in repr(results[1])
    for result in results[1:]:
        np.testing.assert_allclose(oracle.shares(result), oracle.shares(results[0]), rtol=0, atol=1e-6)


def test_buffers_are_not_refilled_while_the_gpu_reads_them(monkeypatch):
    """Many batches a task, shuffled classes, missing values, and moments taken between the batches."""
    monkeypatch.setattr(Wanted, "batch_rows", 512)
    monkeypatch.setattr("osls_dask.passes.summarize.plan.PIECE_BYTES", 0)
    monkeypatch.setattr(embed, "HELD_BYTES", 10_000)
    source = oracle.table([2000] * 3).sample(frac=1, random_state=0)
    source.iloc[::200, 0] = np.nan
    with emulated_gpu():
        cpu, gpu = (osls.fit(source, "label", n_features=64, device=device)._contents for device in ("cpu", "gpu"))
    for ours, theirs in zip(gpu.summaries, cpu.summaries, strict=True):
        assert ours.count == theirs.count
        np.testing.assert_allclose(ours.mean, theirs.mean, rtol=0, atol=1e-7)
        np.testing.assert_allclose(ours.samples[0].covariance, theirs.samples[0].covariance, rtol=0, atol=1e-9)


def test_auto_warns_of_a_failed_gpu_and_gpu_stops(lake, model):
    with emulated_gpu(broken=True):
        with pytest.warns(UserWarning, match="gpu-failed.*away from the CPU's"):
            osls.fit(lake / "source", "label", n_features=64)
        result = osls.estimate(model, lake / "target")
        with pytest.raises(osls.InputError, match="no usable GPU"):
            osls.fit(lake / "source", "label", device="gpu")
    assert (oracle.codes(result), devices_of(result)["gpu"]) == (["gpu-failed"], 0)


@pytest.mark.service
def test_a_mixed_cluster(lake, model):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    # A spawned worker takes its parent's sys.path, whatever PYTHONPATH says.
    settings = {**loopback, "preload": f"import sys\nsys.path.insert(0, {emulation.FOLDER!r})"}
    cards = {"good": {}, "broken": {"EMULATED_GPU_BROKEN": "1"}, "none": {"EMULATED_GPUS": "0"}}
    workers = {
        name: {"cls": Nanny, "options": {"nthreads": 2, "env": emulation.environment(**env), **settings}}
        for name, env in cards.items()
    }
    with (
        SpecCluster(workers, {"cls": Scheduler, "options": loopback}) as mixed,
        Client(mixed, set_as_default=False) as client,
    ):
        client.wait_for_workers(3)
        result = osls.estimate(model, lake / "target", client=client, chunk_rows=1)
        with pytest.raises(osls.InputError, match="no usable GPU"):
            osls.estimate(model, lake / "target", client=client, chunk_rows=1, device="gpu")
    assert min(devices_of(result).values()) > 0
    assert oracle.entry(result)["rows"] == 20_000
    assert oracle.codes(result) == ["gpu-failed"]
    expected = osls.estimate(model, lake / "target", device="cpu")
    np.testing.assert_allclose(oracle.shares(result), oracle.shares(expected), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("gpus", "dask_cuda", "workers", "device", "layout"),
    [
        (0, True, None, "auto", (LocalCluster, 16, 1)),
        (4, True, None, "cpu", (LocalCluster, 16, 1)),
        (1, True, None, "auto", (LocalCluster, 4, 4)),
        (1, True, 2, "gpu", (LocalCluster, 2, 8)),
        (4, True, None, "auto", ("cuda", 4, 4)),
        (4, True, 9, "auto", ("cuda", 4, 4)),
        (4, False, None, "auto", (LocalCluster, 4, 4)),
    ],
)
def test_the_local_cluster_feeds_each_gpu_with_threads(monkeypatch, capsys, gpus, dask_cuda, workers, device, layout):
    monkeypatch.setattr(local_cluster, "CPU_COUNT", 16)
    monkeypatch.setitem(sys.modules, "dask_cuda", SimpleNamespace(LocalCUDACluster="cuda") if dask_cuda else None)
    with emulated_gpu(count=gpus):
        assert local_cluster.choose_shape(workers, device) == layout
    assert ("one of 4 GPUs" in capsys.readouterr().err) != dask_cuda
