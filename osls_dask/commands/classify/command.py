"""`classify`: estimate the target, train a scorer for each of its groups, and write every row's class."""

import numpy as np

from osls_dask.commands.classify.scoring import estimate_for_rows
from osls_dask.commands.estimate.roll_up import with_roll_up_read
from osls_dask.commands.estimate.solver import file_of
from osls_dask.commands.estimate.target import open_rows
from osls_dask.errors import InputError
from osls_dask.execution.checkpoint import hash_of
from osls_dask.execution.executor import Executor
from osls_dask.execution.parts import PartFolder, check_folder, check_same_rows
from osls_dask.execution.runner import Runner
from osls_dask.lake.batch import Wanted
from osls_dask.lake.dataset import Dataset
from osls_dask.lake.outputs import check_not_read_from, check_outside, given_paths
from osls_dask.lake.storage.location import Location, PathLike
from osls_dask.model import contents_of
from osls_dask.options import ClassifyOptions, EstimateOptions
from osls_dask.passes.classify import AnswerTables, gather_probabilities, write_answers
from osls_dask.report.result import Result
from osls_dask.store.models import ModelContents


def classify(runner: Runner, model: object, data: object, path: PathLike, options: ClassifyOptions) -> Result:
    """Write the class and probabilities of each row of `data` to a folder, and return the estimate that they match."""
    folder = Location.parse(path)
    check_folder(folder)
    check_outside(folder, data)
    estimate_options = with_roll_up_read(EstimateOptions.pick(options.values()))
    contents = contents_of(model)
    keep = options.keep or ()
    target = open_rows(runner, data, contents, options, options.by or (), keep)
    tables = AnswerTables(contents.labels, target.places, target.kept_types(keep), options.probabilities)
    check_not_read_from(folder, target)
    rows = _name_rows(data, target, contents, options)
    if not options.overwrite:
        check_same_rows(folder, rows)

    # An earlier output stays whole until the estimate has succeeded.
    result, scoring, _ = estimate_for_rows(runner, contents, target, estimate_options, file_of(model))
    executor = Executor.start(runner, options)
    output = PartFolder.open(folder, rows, _depends_on(contents, target, options), executor.sizes, options.overwrite)
    write_answers(executor, target.unweighted(), scoring, tables, output)
    return result


def class_probabilities(runner: Runner, model: object, data: object, options: EstimateOptions) -> np.ndarray:
    """Each row's probability of each class, (rows, c), in the driver's memory."""
    contents = contents_of(model)
    target = open_rows(runner, data, contents, options, options.by or ())
    if not target.keeps_order or (target.files and options.where):
        cause = "where passes over some of the files' rows" if target.keeps_order else "they come in no fixed order"
        raise InputError(
            f"The probabilities could not be matched to the target's rows, since {cause}. Use osls_dask.classify, and "
            "name a column of ids in keep."
        )
    _, scoring, _ = estimate_for_rows(runner, contents, target, options)
    probabilities = gather_probabilities(Executor.start(runner, options), target.unweighted(), scoring)
    return np.asarray(
        probabilities[:, :-1] / probabilities.sum(axis=1, keepdims=True)
    )  # normalised, since float32 values sum to 1 only roughly


def _name_rows(data: object, target: Dataset, model: ModelContents, options: ClassifyOptions) -> str:
    """A hash that is the same whenever the user asks for the same rows, even if their files have changed since."""
    origins = given_paths(data) or sorted({one.address for one in target.identity(Wanted(model.columns))})
    return hash_of([origins, options.where])


def _depends_on(model: ModelContents, target: Dataset, options: ClassifyOptions) -> object:
    """What the output depends on, for resuming. None unless the target is files, which are known to reread the same."""
    if not (target.files and target.keeps_order):
        return None
    return [model.identity, model.seed, model.na_values.texts, target.inputs, options.settings()]
