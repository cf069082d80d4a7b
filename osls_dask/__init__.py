"""What is this unlabelled data made of, and how much of it is something we have never seen?

The names listed here are the whole public interface. The modules behind them are private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from osls_dask.errors import InputError
from osls_dask.version import __version__

if TYPE_CHECKING:
    from osls_dask.api import (
        audit,
        classify,
        compare,
        estimate,
        explain,
        fit,
        load,
        merge,
        mmd,
        sample,
        solve,
        summarize,
        validate,
    )
    from osls_dask.estimator import Quantifier
    from osls_dask.model import Model
    from osls_dask.report.comparison import Comparison
    from osls_dask.report.explanation import Explanation
    from osls_dask.report.result import Result
    from osls_dask.report.validation import Validation
    from osls_dask.summary import Summary

__all__ = [
    "Comparison",
    "Explanation",
    "InputError",
    "Model",
    "Quantifier",
    "Result",
    "Summary",
    "Validation",
    "__version__",
    "audit",
    "classify",
    "compare",
    "estimate",
    "explain",
    "fit",
    "load",
    "merge",
    "mmd",
    "sample",
    "solve",
    "summarize",
    "validate",
]

# Imported on first use, so that `osls --help` does not wait for Dask, Numba and scikit-learn.
_HOMES = {
    "Comparison": "report.comparison",
    "Explanation": "report.explanation",
    "Model": "model",
    "Quantifier": "estimator",
    "Result": "report.result",
    "Summary": "summary",
    "Validation": "report.validation",
    "audit": "api",
    "classify": "api",
    "compare": "api",
    "estimate": "api",
    "explain": "api",
    "fit": "api",
    "load": "api",
    "merge": "api",
    "mmd": "api",
    "sample": "api",
    "solve": "api",
    "summarize": "api",
    "validate": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
