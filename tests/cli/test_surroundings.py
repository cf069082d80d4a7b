"""The command when what is around it fails."""

import os
import signal
import subprocess
import sys


def test_it_ends_when_the_airflow_task_that_holds_its_input_dies(tmp_path):
    line = [sys.executable, "-m", "osls_dask", "generate", tmp_path / "lake", "--rows", "100000000"]
    ended = subprocess.run(line, input=b"", env=os.environ | {"OSLS_END_WITH_STDIN": "1"}, timeout=60)
    assert ended.returncode == 128 + signal.SIGTERM


def test_kernels_work_when_numba_has_renamed_its_cache():
    code = """
import numba.core.caching, numpy as np
del numba.core.caching.IndexDataCacheFile
from osls_dask.backends.rows import asinh_column
print(asinh_column(np.array([1.0]), 0.0, 1.0).round(4))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[0.8814]"


def test_a_label_that_the_terminal_cannot_show_is_spelt_out(tmp_path):
    (tmp_path / "rows.csv").write_text("a,label\n" + "".join(f"{n / 7},Vi\u00eb\n" for n in range(20)), "utf-8")
    line = [sys.executable, "-m", "osls_dask", "run", *[tmp_path / "rows.csv"] * 2, "--label", "label"]
    assert rb"Vi\xeb" in subprocess.check_output(line, env=os.environ | {"PYTHONIOENCODING": "ascii"})
