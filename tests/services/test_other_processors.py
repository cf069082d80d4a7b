import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

X86 = [("haswell", "+avx,+avx2,+fma", 8)] if platform.machine() in ("x86_64", "AMD64") else []
SCRIPT = """
from osls_dask.backends.vector import NARROW
from tests.backends import test_backends as shared
fourier = shared.test_sums_and_moments_match_the_oracle
fourier.hypothesis.inner_test(shared.CpuBackend, 0, 7, [256, 0, 2500, 33])
shared.test_clipped_values_give_bounded_features(shared.CpuBackend)
shared.test_a_network_matches_the_oracle.hypothesis.inner_test(shared.CpuBackend, 0, 7, 5, [256, 0, 2500, 33])
print(NARROW)
"""


@pytest.mark.service
@pytest.mark.parametrize(("cpu", "features", "lanes"), [("generic", "", 4), *X86])
def test_other_processors(cpu, features, lanes, tmp_path):
    env = {**os.environ, "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert int(subprocess.check_output([sys.executable, "-c", SCRIPT], env=env, cwd=Path(__file__).parents[2])) == lanes
