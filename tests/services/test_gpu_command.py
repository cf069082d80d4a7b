import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import emulation


@pytest.mark.service
def test_the_gpu_command_runs_without_dask(tmp_path):
    for name in ("dask", "distributed", "pyarrow"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), emulation.environment()["PYTHONPATH"]])}
    command = [sys.executable, Path(__file__).parents[2] / "benchmarks/gpu.py", "--rows", "3000", "--repeats", "1"]
    printed = subprocess.check_output(command, env=env, text=True, cwd=tmp_path)
    assert " passed" in printed
    assert "times plain CuPy" in printed
