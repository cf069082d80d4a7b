"""Airflow 3 operators. The names here are public; the modules behind them are private.

A DAG file is parsed often, so nothing in this package imports Dask, Numba or pyarrow.
"""

try:
    from airflow.sdk.exceptions import AirflowFailException  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"osls_dask.airflow needs Airflow 3.2 or later ({error}). In a clone of osls-dask: pip install '.[airflow]'"
    ) from error

from osls_dask.airflow.operators import (
    AuditOperator,
    ClassifyOperator,
    CompareOperator,
    EstimateOperator,
    ExplainOperator,
    FitOperator,
    MergeOperator,
    SampleOperator,
    SummarizeOperator,
    ValidateOperator,
)

__all__ = [
    "AuditOperator",
    "ClassifyOperator",
    "CompareOperator",
    "EstimateOperator",
    "ExplainOperator",
    "FitOperator",
    "MergeOperator",
    "SampleOperator",
    "SummarizeOperator",
    "ValidateOperator",
]
