"""The GPU back end's batching and the choice of device, on the emulator."""

import sys

import numpy as np
import pytest

import osls_dask as osls
from osls_dask.backends import devices
from osls_dask.backends.cpu import CpuBackend
from tests.backends.cases import random_case
from tests.emulation import emulated_gpu

FEATURE_MAP, ROWS = random_case(0, 400, 9000)
BOUNDS = np.array([0, 10, 5000, 5000, 9000])


def answers(backend):
    moments = backend.moments(ROWS)
    sums = backend.start_sums(ROWS, BOUNDS)()
    return np.concatenate([sums.ravel(), moments.mean, moments.covariance])


@pytest.fixture(scope="module")
def roomy():
    with emulated_gpu():
        return answers(devices.open_backend(FEATURE_MAP, "gpu"))


def test_batches_fit_what_is_free(roomy):
    with emulated_gpu(free=32 << 20) as card:
        np.testing.assert_allclose(answers(devices.open_backend(FEATURE_MAP, "gpu")), roomy, rtol=0, atol=1e-11)
        assert max(card.allocations) <= 4 << 20


def test_out_of_memory_halves_the_batch_and_counts_no_row_twice(roomy):
    with emulated_gpu(largest=2 << 20) as card:
        for _ in range(2):
            backend = devices.open_backend(FEATURE_MAP, "gpu")
            np.testing.assert_allclose(backend.start_sums(ROWS, BOUNDS)().ravel(), roomy[: 4 * 384], atol=1e-11)
            assert card.refusals >= 3
            card.refusals = 0
        np.testing.assert_allclose(answers(devices.open_backend(FEATURE_MAP, "gpu")), roomy, rtol=0, atol=1e-11)
        assert card.refusals >= 3


def test_a_card_with_no_room_at_all_is_named():
    with emulated_gpu() as card:
        backend, card.largest = devices.open_backend(FEATURE_MAP, "gpu"), 1 << 17
        for call in (lambda: backend.start_sums(ROWS, BOUNDS), lambda: backend.moments(ROWS)):
            with pytest.raises(MemoryError, match=r"too little free memory.*device to 'cpu'"):
                call()


def test_the_thread_does_not_wait_for_the_sums_until_it_asks():
    with emulated_gpu():
        wait = devices.open_backend(FEATURE_MAP, "gpu").start_sums(ROWS, BOUNDS)
        assert devices.choose_gpu("gpu").stream.work
        assert np.isfinite(wait()).all()
        assert not devices.choose_gpu("gpu").stream.work


def test_wild_rows_get_the_same_features_as_on_a_cpu_with_fused_multiply_add():
    from llvmlite.binding import get_host_cpu_features

    if not any(get_host_cpu_features().get(name) for name in ("fma", "neon")):
        pytest.skip("needs fused multiply-add")
    rows, bounds = np.ascontiguousarray(ROWS[:, :50]) * np.float32(1e5), np.arange(51)
    with emulated_gpu():
        found = devices.open_backend(FEATURE_MAP, "gpu").start_sums(rows, bounds)()
    np.testing.assert_allclose(found, CpuBackend(FEATURE_MAP).start_sums(rows, bounds)(), rtol=0, atol=3e-8)


@pytest.mark.parametrize(
    ("state", "cause", "warns"),
    [
        ({"driver": 0}, "no NVIDIA driver", False),
        ({"count": 0}, "shows no GPU", False),
        ({"driver": 11080}, "cudaErrorInsufficientDriver", True),
        ({"broken": True}, "away from the CPU's", True),
        ({"largest": 0}, "too little free memory", True),
    ],
)
def test_without_a_usable_gpu(state, cause, warns):
    with emulated_gpu(**state):
        with pytest.raises(osls.InputError, match=f"{cause}.*cupy-cuda12x"):
            devices.open_backend(FEATURE_MAP, "gpu")
        assert not devices.open_backend(FEATURE_MAP, "auto").on_gpu
        assert [cause in failure for failure in devices.gpu_failures("auto")] == [True] * warns
        assert not devices.gpu_failures("cpu")


def test_without_cupy():
    with emulated_gpu(), pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", None)
        with pytest.raises(osls.InputError, match="CuPy is not installed"):
            devices.choose_gpu("gpu")
        assert (devices.count_gpus(), devices.gpu_failures("auto")) == (0, set())
