import pandas as pd
import pytest

import osls_dask as osls
from osls_dask.commands.run import run
from osls_dask.execution.runner import Runner
from osls_dask.maths.features import classifiers
from osls_dask.options import EstimateOptions, FitOptions


@pytest.mark.parametrize(("closed_set", "summarized"), [(False, False), (True, False), (False, True)])
def test_a_network_is_trained_only_if_it_is_needed(lake, model, monkeypatch, closed_set, summarized):
    trained, real_fit = [], classifiers.train_on_sample
    monkeypatch.setattr(classifiers, "train_on_sample", lambda *given: trained.append(1) or real_fit(*given))
    target = osls.summarize(model, lake / "target") if summarized else lake / "target"
    options = FitOptions(n_features=128), EstimateOptions(closed_set=closed_set)
    result = run(Runner.on(None), lake / "source", target, "label", *options, warn=print)
    assert bool(trained) == (closed_set or summarized)
    expected = osls.estimate(model, lake / "target", closed_set=closed_set)
    frames = [one.to_frame().drop(columns="model") for one in (result, expected)]
    pd.testing.assert_frame_equal(*frames, rtol=0, atol=1e-7)
