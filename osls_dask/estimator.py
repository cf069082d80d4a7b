"""The scikit-learn and QuaPy face, for arrays and DataFrames."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from osls_dask.api import warn_of
from osls_dask.commands.classify.command import class_probabilities
from osls_dask.commands.estimate.command import estimate
from osls_dask.commands.fit.command import fit
from osls_dask.execution.runner import Runner
from osls_dask.lake.readers.pairs import labelled_source, unlabelled_target
from osls_dask.lake.readers.tables import with_tuples_as_names
from osls_dask.lake.storage.location import PathLike
from osls_dask.model import Model
from osls_dask.options import EstimateOptions, FitOptions, RollUp, SourceRowsOptions
from osls_dask.report.result import Result

Init = TypeVar("Init", bound=Callable[..., None])
Found = TypeVar("Found")


def _noting_given_options(init: Init) -> Init:
    """Once __init__ has run, nothing else can tell a keyword that was passed from its default."""

    @functools.wraps(init)
    def noting(self: "Quantifier", **options: Any) -> None:
        init(self, **options)
        if type(self).__init__ is noting:  # a subclass's own __init__ passes its defaults on as keywords
            self._note_given(options)

    return cast(Init, noting)


class Quantifier(BaseEstimator):
    """Estimates the share of each known class in unlabelled rows; what the shares leave of 1 is unknown.

    The arguments are the options of `fit` and `estimate`. It runs on the current Dask client, or else in threads.
    `where` and `weight` are the target's, and `source_where` and `source_weight` the source's, whose labels are `y`.

    X is an array, a pandas or Polars DataFrame, an Arrow table or stream, a LazyFrame or a DuckDB relation. X and y may
    be Dask arrays, which stay on the workers. A target may also be anything that `estimate` takes.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    model_ : Model
        The fitted model, which can be saved.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they are all text. A DataFrame's columns are matched by name, in any order.
    """

    # A pickle then names no private module. It holds the attributes of an instance, so those must keep their meaning.
    __module__ = "osls_dask"
    _given: tuple[str, ...] = ()  # the options that the user named, which `like` must not silently overrule

    @_noting_given_options
    def __init__(
        self,
        *,
        columns: str | Sequence[str] | None = FitOptions.columns,
        exclude: str | Sequence[str] | None = FitOptions.exclude,
        categorical: str | Sequence[str] | None = FitOptions.categorical,
        missing: str = FitOptions.missing,
        na_values: float | str | Sequence[float | str] | None = FitOptions.na_values,
        kernel: str = FitOptions.kernel,
        n_features: int = FitOptions.n_features,
        bandwidth: float | None = FitOptions.bandwidth,
        degree: int = FitOptions.degree,
        coef0: float = FitOptions.coef0,
        classifier: str = FitOptions.classifier,
        score_columns: str | Sequence[str] | None = FitOptions.score_columns,
        batch: str | Sequence[str] | None = FitOptions.batch,
        like: Any = FitOptions.like,
        seed: int = FitOptions.seed,
        covariance_rows: int | Literal["all"] = FitOptions.covariance_rows,
        max_missing: float = FitOptions.max_missing,
        device: str = FitOptions.device,
        checkpoint: str | None = FitOptions.checkpoint,
        chunk_rows: int | None = FitOptions.chunk_rows,
        by: str | Sequence[str] | None = EstimateOptions.by,
        weighting: str = EstimateOptions.weighting,
        published: bool = EstimateOptions.published,
        ridge: float | None = EstimateOptions.ridge,
        closed_set: bool = EstimateOptions.closed_set,
        align: str = EstimateOptions.align,
        confidence: float = EstimateOptions.confidence,
        roll_up: RollUp | PathLike | None = EstimateOptions.roll_up,
        tolerance: float | None = EstimateOptions.tolerance,
        where: str | None = EstimateOptions.where,
        weight: str | None = EstimateOptions.weight,
        source_where: str | None = SourceRowsOptions.source_where,
        source_weight: str | None = SourceRowsOptions.source_weight,
        decimal: str = EstimateOptions.decimal,
    ) -> None:
        self.columns = columns
        self.exclude = exclude
        self.categorical = categorical
        self.missing = missing
        self.na_values = na_values
        self.kernel = kernel
        self.n_features = n_features
        self.bandwidth = bandwidth
        self.degree = degree
        self.coef0 = coef0
        self.classifier = classifier
        self.score_columns = score_columns
        self.batch = batch
        self.like = like
        self.seed = seed
        self.covariance_rows = covariance_rows
        self.max_missing = max_missing
        self.device = device
        self.checkpoint = checkpoint
        self.chunk_rows = chunk_rows
        self.by = by
        self.weighting = weighting
        self.published = published
        self.ridge = ridge
        self.closed_set = closed_set
        self.align = align
        self.confidence = confidence
        self.roll_up = roll_up
        self.tolerance = tolerance
        self.where = where
        self.weight = weight
        self.source_where = source_where
        self.source_weight = source_weight
        self.decimal = decimal

    def set_params(self, **params: Any) -> Self:
        """Set options by name, as for any scikit-learn estimator."""
        super().set_params(**params)
        self._note_given(params)
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Summarize each class. X is (n_rows, n_columns); y is (n_rows,), of text, whole numbers or booleans."""
        params = with_tuples_as_names(self.get_params(), X)
        options = SourceRowsOptions.pick(params).applied_to(FitOptions.pick(params, self._given))
        not_features = EstimateOptions.pick(
            params, self._given
        ).other_names  # so a bad option does not wait for the fit
        source = labelled_source(X, y, options)
        self.model_ = fit(Runner.on(None), source.data, source.label, options, not_features)
        warn_of(self.model_)
        self.classes_ = np.array(self.model_.classes)
        self.n_features_in_ = source.width
        self._names = names = source.names
        self.__dict__.pop("feature_names_in_", None)
        if names is not None and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        return self

    def estimate(self, X: Any) -> Result:
        """The full result for the rows of X: shares, intervals, diagnostics and warnings."""
        return self._run(estimate, X, self.get_params())

    def predict(self, X: Any) -> np.ndarray:
        """The (n_classes,) shares of all of X, whatever `by` is, in the order of `classes_`."""
        result = self._run(estimate, X, self.get_params() | {"by": None})
        (whole,) = result.to_dict()["estimates"]
        return np.array([part["share"] for part in whole["classes"]])

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probabilities, (n_rows, n_classes), in the order of `classes_`. What they leave of 1 is unknown.

        They are corrected to the shares and the drift of X as a whole, or of each of its groups in `by`. So give all of
        a batch at once. A row that is dropped for missing values, or that `where` leaves out, has NaN.
        """
        return self._run(class_probabilities, X, self.get_params())

    def quantify(self, X: Any) -> np.ndarray:
        """QuaPy's other name for `predict`."""
        return self.predict(X)

    def _note_given(self, names: Collection[str]) -> None:
        """Every option at once is a copy of `get_params()`, which says nothing of what the user chose."""
        if not set(self._get_param_names()).issubset(names):
            self._given = tuple(sorted({*self._given, *names}))

    def _run(
        self, job: Callable[[Runner, Model, object, EstimateOptions], Found], X: Any, params: Mapping[str, Any]
    ) -> Found:
        check_is_fitted(self)
        options = EstimateOptions.pick(with_tuples_as_names(params, X), self._given)
        target = unlabelled_target(X, self.model_._contents.columns, self._names)
        # It shows no progress, as a search makes thousands of calls.
        return job(Runner.on(None), self.model_, target, options)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An option that is newer than the pickle has its default."""
        super().__setstate__(FitOptions().values() | EstimateOptions().values() | SourceRowsOptions().values() | state)

    def __sklearn_clone__(self) -> Self:
        clone: Self = super().__sklearn_clone__()
        clone._given = self._given
        return clone

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
