"""Every option, declared once. The command line, the functions and the estimator all derive from these."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

from osls_dask.errors import BadValue, InputError, listing

WEIGHTINGS = ("robust", "optimal", "whitened", "identity")
ALIGNMENTS = ("auto", "on", "off")
DEVICES = ("auto", "cpu", "gpu")
KERNELS = ("gaussian", "laplacian", "cauchy", "linear", "polynomial", "sigmoid", "energy", "none")
CLASSIFIERS = ("auto", "none", "linear", "forest")
MISSING_RULES = ("auto", "drop", "keep")
MAX_DEGREE = 6  # a row clipped in every column must still have a finite covariance
MAX_FEATURES = 8192
MAX_CLASSES = 1000
MAX_GROUPS = 100_000
MAX_TOP = 100_000
MAX_LABELLED = 200_000  # rows of a sample, in all of its groups
MAX_INPUTS = 16_384  # numbers a row, counting each element of a list column
MAX_NA_VALUES = 1000
MAX_CONDITION = 100_000  # characters, which each worker parses in a few seconds
NAME_LIST = "A,B,..."  # how the command line shows an option that takes several names
NAME_LIST_OR_AUTO = f"{NAME_LIST}|auto"
CONDITION = "SQL"

RollUp = Mapping[str | int, Sequence[str | int]]  # the labels under each parent


def option(default: Any, text: str, typed_as: type, metavar: str | None = None) -> Any:
    """A dataclass field, with its help and the type that the command line parses it as."""
    return field(default=default, metadata={"help": text, "type": typed_as, "metavar": metavar})


def flag_of(name: str) -> str:
    """What an option is called on the command line."""
    return "--" + name.replace("_", "-")


def column_name(given: object) -> str | None:
    """What Arrow calls a DataFrame's column, whose own name may be an integer or a tuple. None if it is no name."""
    if isinstance(given, tuple):
        levels = [column_name(level) for level in given]
        return None if None in levels or not levels else str(tuple(levels))
    is_name = isinstance(given, str | Integral) and not isinstance(given, bool)
    return str(given) if is_name else None


def _label(given: Any) -> str | int | None:
    """A class's or a parent's name in Python's own type, though it came as NumPy's. None if it can be no name."""
    value = given.item() if getattr(given, "shape", None) == () else given
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, str | int) and str(value).strip() else None


@dataclass(frozen=True, kw_only=True)
class Options:
    """Values are checked on construction, and stored as plain Python types so that they fit in JSON."""

    _given: ClassVar[frozenset[str]] = frozenset()  # `pick` sets it for each instance

    @classmethod
    def parse(cls, given: Mapping[str, Any], *others: type["Options"]) -> Self:
        """Names that neither this stage nor the others know are refused."""
        stages: list[type[Options]] = [cls, *others]
        names = list(dict.fromkeys(name for stage in stages for name in stage.names()))
        unknown = [name for name in given if name not in names]
        if unknown:
            raise InputError(f"There is no option {listing(unknown)} here. The options are {listing(names, 99)}.")
        return cls.pick(given)

    @classmethod
    def pick(cls, values: Mapping[str, Any], given: Iterable[str] | None = None) -> Self:
        """Take this stage's options out of those of several stages.

        A caller that has filled in the defaults itself names the options that the user really gave.
        """
        options = cls(**{name: values[name] for name in cls.names() if name in values})
        options._store("_given", frozenset(values if given is None else given))
        return options

    @classmethod
    def names(cls) -> list[str]:
        """List the names of this stage's options."""
        return [entry.name for entry in fields(cls)]

    def values(self) -> dict[str, Any]:
        """Every option, by its name."""
        return {name: getattr(self, name) for name in self.names()}

    def is_chosen(self, name: str) -> bool:
        """Whether the user asked for this value, even if it equals the default. None asks for nothing."""
        value = getattr(self, name)
        return value is not None and (name in self._given or value != getattr(type(self), name))

    def _refuse(self, name: str, wanted: str) -> InputError:
        return BadValue(f"{name} must be {wanted}, not {getattr(self, name)!r}.")

    def _store(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _whole(self, name: str, low: int, high: float = math.inf, otherwise: str = "") -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
            span = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
            raise self._refuse(name, f"a whole number {span}{otherwise}")
        self._store(name, int(value))

    def _real(self, name: str, low: float, high: float) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
            raise self._refuse(name, f"a number from {low:g} to {high:g}")
        self._store(name, float(value))

    def _choice(self, name: str, choices: tuple[object, ...]) -> None:
        if getattr(self, name) not in choices:
            raise self._refuse(name, f"one of {listing(choices)}")
        self._store(name, choices[choices.index(getattr(self, name))])

    def _column_names(self, name: str, least: int = 1) -> None:
        given = getattr(self, name)
        if given is None:
            return
        entries = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        names = [column_name(entry) for entry in entries]
        if None in names or len(names) < least or len(set(names)) < len(names):
            raise self._refuse(name, "a column's name, or a list of different names")
        self._store(name, tuple(names))

    def _column_name(self, name: str) -> None:
        given = getattr(self, name)
        if given is not None and column_name(given) is None:
            raise self._refuse(name, "a column's name")
        self._store(name, column_name(given))

    def _condition(self, name: str) -> None:
        given = getattr(self, name)
        if given is not None and not (isinstance(given, str) and given.strip()):
            raise self._refuse(name, "a condition in SQL, as text")
        if given is not None and len(given) > MAX_CONDITION:
            raise BadValue(
                f"{name} must be at most {MAX_CONDITION:,} characters, not {len(given):,}. Filter by a long list "
                "beforehand, or mark its rows in a column."
            )


@dataclass(frozen=True, kw_only=True)
class PassOptions(Options):
    """How a pass over the rows is made, in either stage."""

    covariance_rows: int | Literal["all"] = option(
        50_000, "Rows of each class, target or group that feed the covariances. Means use every row.", str, "N|all"
    )
    max_missing: float = option(
        0.01, "The largest part of the rows that may be dropped for null, NaN or infinite values.", float
    )
    na_values: tuple[str, ...] | None = option(
        None,
        "Values that stand for missing in features and labels, such as -9999. A model remembers its own.",
        str,
        NAME_LIST,
    )
    where: str | None = option(
        None, "A condition in SQL over columns and partition keys. Only the rows that meet it are used.", str, CONDITION
    )
    weight: str | None = option(None, "A column of weights, at least 0. Shares are then of the weight.", str, "COL")
    decimal: str = option(".", "The decimal mark of CSV files.", str, ".|,")
    device: str = option(
        "auto", "Where each worker computes. auto takes its GPU if that works.", str, "|".join(DEVICES)
    )
    checkpoint: str | None = option(None, "A shared folder or URL from which an interrupted run resumes.", str, "DIR")
    chunk_rows: int | None = option(
        None, "Rows per task; it does not change the answer. By default, chosen from the data and the cluster.", int
    )

    def __post_init__(self) -> None:
        if isinstance(self.covariance_rows, str) and self.covariance_rows.isdecimal():
            self._store("covariance_rows", int(self.covariance_rows))
        if self.covariance_rows != "all":
            self._whole("covariance_rows", 100, otherwise=", or 'all'")
        self._real("max_missing", 0, 1)
        self._na_values()
        self._condition("where")
        self._column_name("weight")
        self._choice("decimal", (".", ","))
        self._choice("device", DEVICES)
        if self.checkpoint is not None:
            if hasattr(self.checkpoint, "__fspath__"):
                self._store("checkpoint", self.checkpoint.__fspath__())
            if not isinstance(self.checkpoint, str):
                raise self._refuse("checkpoint", "the path or URL of a folder")
        if self.chunk_rows is not None:
            self._whole("chunk_rows", 1)

    def _na_values(self) -> None:
        """Each is kept as text, so that -9999, -9999.0 and "-9999" are one value on every face."""
        given: Any = self.na_values
        if given is None:
            return
        values = (
            list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping) else [given]
        )
        if any(isinstance(value, bool) or not isinstance(value, str | Real) for value in values):
            raise self._refuse("na_values", "a number or a text, or a list of them")
        if len(values) > MAX_NA_VALUES:
            raise BadValue(
                f"na_values must be at most {MAX_NA_VALUES:,} values, not {len(values):,}. Give a range in where."
            )
        texts = [re.sub(r"^(-?\d+)\.0+$", r"\1", str(value)) for value in values]
        self._store("na_values", tuple(dict.fromkeys(texts)))

    def settings(self) -> dict[str, Any]:
        """What a model or a result records: the options that can change the answer. Columns and parents are apart."""
        left_out = ("columns", "exclude", "like", "device", "checkpoint", "chunk_rows", "roll_up", "overwrite")
        values = {name: value for name, value in self.values().items() if name not in left_out}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


@dataclass(frozen=True, kw_only=True)
class KernelOptions(PassOptions):
    """The options of `mmd`, which `fit` has too."""

    columns: tuple[str, ...] | None = option(
        None,
        "The feature columns, with body.a for a struct's member. By default, the numeric ones but ids and the label.",
        str,
        NAME_LIST,
    )
    exclude: tuple[str, ...] | None = option(
        None, "Columns that are no features. The rest are chosen as by default.", str, NAME_LIST
    )
    categorical: tuple[str, ...] | Literal["auto"] | None = option(
        None,
        "Columns to take as categories, integer codes among them. auto takes all text that is no id and no free text.",
        str,
        NAME_LIST_OR_AUTO,
    )
    missing: str = option(
        "auto",
        "Drop rows with missing values, or keep them and match what they lack. auto drops, unless too many would go.",
        str,
        "|".join(MISSING_RULES),
    )
    kernel: str = option("gaussian", f"The kernel of the feature map: {', '.join(KERNELS)}.", str, "NAME")
    n_features: int = option(512, "The size of the kernel's feature map, rounded up to a multiple of 64.", int)
    bandwidth: float | None = option(
        None, "A length in standardised units, for the plain kernel. By default, a mixture fitted to the data.", float
    )
    degree: int = option(3, "Of the polynomial kernel.", int)
    coef0: float = option(1.0, "The constant of the polynomial and sigmoid kernels.", float)
    seed: int = option(0, "Fixes the feature map and every sample.", int)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._column_names("columns")
        self._column_names("exclude", least=0)
        if not (isinstance(self.categorical, str) and self.categorical == "auto"):
            self._column_names("categorical", least=0)
        self._choice("missing", MISSING_RULES)
        self._choice("kernel", KERNELS)
        self._whole("n_features", 1, MAX_FEATURES)
        self._store("n_features", math.ceil(self.n_features / 64) * 64)
        if self.bandwidth is not None:
            self._real("bandwidth", 1e-6, 1e6)
        self._whole("degree", 1, MAX_DEGREE)
        self._real("coef0", -1e6, 1e6)
        self._whole("seed", 0, 2**63 - 1)

    @property
    def named_categories(self) -> tuple[str, ...]:
        """The columns that `categorical` names, which `auto` does not."""
        return self.categorical if isinstance(self.categorical, tuple) else ()


@dataclass(frozen=True, kw_only=True)
class FitOptions(KernelOptions):
    """The options of `fit`."""

    classifier: str = option(
        "auto",
        "Adds a classifier's probabilities to the features. forest is the most accurate, and the slowest.",
        str,
        "|".join(CLASSIFIERS),
    )
    score_columns: tuple[str, ...] | None = option(
        None, "Columns that hold your own classifier's probabilities, from rows it was not trained on.", str, NAME_LIST
    )
    batch: tuple[str, ...] | None = option(
        None,
        "Columns or partition keys that name the source's batches, such as patients or days, to learn drift from.",
        str,
        NAME_LIST,
    )
    like: Any = option(None, "Reuse this model's feature map, so that the two can be merged.", str, "MODEL")  # noqa: RUF009

    def __post_init__(self) -> None:
        super().__post_init__()
        self._choice("classifier", CLASSIFIERS)
        self._column_names("score_columns")
        self._column_names("batch", least=0)
        both = [name for name in self.columns or () if name in (self.score_columns or ())]
        if both:
            raise InputError(f"{listing(both)} cannot be in both columns and score_columns. Take it out of columns.")
        both = [name for name in self.named_categories if name in (self.score_columns or ())]
        if both:
            raise InputError(f"{listing(both)} cannot be in both categorical and score_columns. Take it out of one.")
        if self.scores_alone and (self.columns or self.categorical):
            unread = "columns" if self.columns else "categorical"
            raise InputError(
                f"With kernel 'none' (--kernel none), score_columns are all that is read. Drop {unread}, or name a "
                "kernel."
            )
        if self.kernel == self.classifier == "none" and not self.score_columns:
            raise InputError("kernel and classifier are both 'none', which leaves no features. Choose one of them.")

    @property
    def scores_alone(self) -> bool:
        """Whether the user's scores are the only features."""
        return bool(self.score_columns) and self.kernel == "none" and self.classifier in ("auto", "none")


@dataclass(frozen=True, kw_only=True)
class SourceRowsOptions(Options):
    """For a call that has both sides, in which `where` and `weight` are the target's."""

    source_where: str | None = option(None, "As --where, for the source.", str, CONDITION)
    source_weight: str | None = option(None, "As --weight, for the source.", str, "COL")

    def __post_init__(self) -> None:
        self._condition("source_where")
        self._column_name("source_weight")

    def applied_to(self, options: FitOptions) -> FitOptions:
        """The options of the fit, with these in the place of the target's."""
        values = options.values() | {"where": self.source_where, "weight": self.source_weight}
        return FitOptions.pick(values, options._given)


@dataclass(frozen=True, kw_only=True)
class TargetOptions(PassOptions):
    """The options of `summarize`, which `estimate` has too."""

    by: tuple[str, ...] | None = option(
        None,
        "Columns or partition keys whose groups each get an estimate; or hour, day, week or month(COL), or file().",
        str,
        NAME_LIST,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._column_names("by", least=0)  # no names pool the groups of a summary

    @property
    def other_names(self) -> list[str]:
        """The target's columns that are no features, and so are none in a source that is fitted for it."""
        return [*(self.by or ()), *([] if self.weight is None else [self.weight])]


@dataclass(frozen=True, kw_only=True)
class AlignOptions(PassOptions):
    """What `estimate`, `explain` and `sample` share."""

    align: str = option(
        "auto",
        "Allow for drift. auto does so as far as the evidence goes, on expects it, and off is the plain estimator.",
        str,
        "|".join(ALIGNMENTS),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._choice("align", ALIGNMENTS)


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(AlignOptions, TargetOptions):
    """The options of `explain`."""

    keep: tuple[str, ...] | None = option(None, "Columns or partition keys to carry along.", str, NAME_LIST)
    top: int = option(1000, "How many rows.", int)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._column_names("keep", least=0)
        self._whole("top", 1, MAX_TOP)


@dataclass(frozen=True, kw_only=True)
class SampleOptions(AlignOptions, TargetOptions):
    """The options of `sample`."""

    rows: int = option(200, "How many rows to label; with --by, of each group.", int)
    seed: int = option(0, "Fixes the draw. A second sample of the same target needs another.", int)
    keep: tuple[str, ...] | None = option(
        None, "Columns or partition keys to show, in the place of the features.", str, NAME_LIST
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("rows", 1, MAX_LABELLED)
        self._whole("seed", 0, 2**63 - 1)
        self._column_names("keep", least=0)


@dataclass(frozen=True, kw_only=True)
class EstimateOptions(AlignOptions, TargetOptions):
    """The options of `estimate`."""

    weighting: str = option(
        "robust",
        "How the features are weighted. robust extends the published optimal to targets with unknown rows.",
        str,
        "|".join(WEIGHTINGS),
    )
    published: bool = option(
        False, "Exactly the published estimator: no cross-fitting, no allowance for drift, and plain intervals.", bool
    )
    ridge: float | None = option(
        None, "What is added to the covariance's diagonal. By default, chosen from the data.", float
    )
    closed_set: bool = option(False, "Assume that nothing is unknown, so that the classes' shares sum to 1.", bool)
    confidence: float = option(0.95, "The confidence level of the intervals.", float)
    roll_up: RollUp | str | None = option(  # noqa: RUF009
        None, "Also give parents' shares: JSON of {parent: [labels]}, or CSV with label and parent.", str, "FILE"
    )
    tolerance: float | None = option(
        None,
        "Use only a sample of the rows, if the rest would move no share by more than this, such as 0.003.",
        float,
    )

    @classmethod
    def pick(cls, values: Mapping[str, Any], given: Iterable[str] | None = None) -> Self:
        """With `published`, the weighting is `optimal` unless the user named another."""
        given = list(values if given is None else given)
        if values.get("published") and "weighting" not in given and values.get("weighting", "robust") == "robust":
            values = {**values, "weighting": "optimal"}
        return super().pick(values, given)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._choice("weighting", WEIGHTINGS)
        self._choice("published", (False, True))
        if self.published:
            if self.weighting == "robust":
                raise self._refuse("weighting", f"one of {listing(WEIGHTINGS[1:])} with published (--published)")
            if self.align == "on":
                raise self._refuse("align", "'off' with published (--published), which allows for no drift")
            self._store("align", "off")
        if self.ridge is not None:
            self._real("ridge", 0, 1e12)
        if self.tolerance is not None:
            self._real("tolerance", 1e-6, 0.5)
        self._choice("closed_set", (False, True))
        self._real("confidence", 0.01, 0.999999)
        if isinstance(self.roll_up, os.PathLike):
            self._store("roll_up", os.fspath(self.roll_up))
        if not isinstance(self.roll_up, str | None):
            self._parents()

    def _parents(self) -> None:
        given: Any = self.roll_up
        if not isinstance(given, Mapping) or not given:
            raise self._refuse("roll_up", "a dict of {parent: [labels]}, or the path of a JSON or CSV file")
        parents = {}
        for parent, members in given.items():
            is_list = isinstance(members, Iterable) and not isinstance(members, str | bytes | Mapping)
            names = [_label(name) for name in [parent, *(members if is_list else [])]]
            if len(names) < 2 or None in names:
                raise InputError(
                    f"roll_up has {parent!r}: {members!r}. Give each parent a list of one label or more, as in "
                    "{'pets': ['cat', 'dog']}. Names are text, whole numbers or booleans."
                )
            parents[names[0]] = names[1:]
        if len(set(map(str, parents))) < len(given):
            raise InputError(f"Two of roll_up's parents, {listing(given)}, are written alike. Rename one.")
        self._store("roll_up", parents)


@dataclass(frozen=True, kw_only=True)
class ValidateOptions(EstimateOptions):
    """The options of `validate`, besides the fit's."""

    in_order: bool = option(
        False,
        "Replay the periods of --by in time order, each with a fit on earlier ones, to find an alert level.",
        bool,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._choice("in_order", (False, True))
        if self.in_order and not self.by:
            raise InputError("in_order (--in-order) needs the periods in by (--by), as in --by 'day(at)'.")


@dataclass(frozen=True, kw_only=True)
class ClassifyOptions(EstimateOptions):
    """The options of `classify`."""

    keep: tuple[str, ...] | None = option(None, "Columns or partition keys to carry along.", str, NAME_LIST)
    probabilities: bool = option(False, "Also write each class's probability, as probability_LABEL.", bool)
    overwrite: bool = option(False, "Replace an earlier output even if it is of another target.", bool)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._column_names("keep", least=0)
        if len(self.keep or ()) > MAX_INPUTS:
            raise BadValue(f"keep must be at most {MAX_INPUTS:,} names. Keep a column of ids, and join the rest by it.")
        self._choice("probabilities", (False, True))
        self._choice("overwrite", (False, True))


@dataclass(frozen=True, kw_only=True)
class GenerateOptions(Options):
    """The options of `generate`."""

    rows: int = option(1_000_000, "Rows of the target.", int)
    source_rows: int | None = option(None, "Rows of the source. By default as many, up to a million.", int)
    classes: int = option(5, "Known classes.", int)
    columns: int = option(10, "Feature columns.", int)
    unknown: float = option(0.2, "The share of the target that comes from a class that the source lacks.", float)
    seed: int = option(0, "Fixes every row.", int)

    def __post_init__(self) -> None:
        self._whole("rows", 1)
        if self.source_rows is not None:
            self._whole("source_rows", 1)
        self._whole("classes", 1, MAX_CLASSES)
        self._whole("columns", 1, MAX_INPUTS)
        self._real("unknown", 0, 1)
        self._whole("seed", 0, 2**63 - 1)
