import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
from osls_dask.backends.vector import NARROW
from tests.backends import test_backends as shared
shared.test_sums_and_moments_match_the_oracle.hypothesis.inner_test(shared.CpuBackend, 0, 7, [256, 0, 2500, 33])
shared.test_clipped_values_give_bounded_features(shared.CpuBackend)
print(NARROW)
"""


@pytest.mark.parametrize(("cpu", "features", "lanes"), [("generic", "", 4), ("haswell", "+avx,+avx2,+fma", 8)])
def test_other_processors(cpu, features, lanes, tmp_path):
    if features and platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("needs an x86 processor")
    env = {**os.environ, "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert int(subprocess.check_output([sys.executable, "-c", SCRIPT], env=env, cwd=Path(__file__).parents[2])) == lanes
