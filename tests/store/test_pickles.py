"""A pickle holds the file of a model or a summary, and names nothing private."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest

import osls_dask as osls
from osls_dask.store import archive
from tests import oracle

TARGET = oracle.table([700, 300], 1, labelled=False)


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.split(".")[0] == "numpy" or (module == "osls_dask" and name in osls.__all__)
        return super().find_class(module, name)


def restored(value):
    return PublicOnly(io.BytesIO(pickle.dumps(value))).load()


def test_a_model_and_a_summary_give_the_same_result(model):
    summary = osls.summarize(model, TARGET)
    assert osls.estimate(restored(model), restored(summary)).to_dict() == osls.estimate(model, summary).to_dict()


def test_a_quantifier_does_too_with_a_model_among_its_options(model):
    source = oracle.table([200, 200])
    quantifier = osls.Quantifier(like=model).fit(source[[*"abc"]], source.label)
    assert restored(quantifier).estimate(TARGET).to_dict() == quantifier.estimate(TARGET).to_dict()


def test_a_kept_pickle_still_predicts():
    with open(Path(__file__).parents[1] / "data" / "format-1-quantifier.pickle", "rb") as file:
        quantifier = PublicOnly(file).load()
    assert quantifier.get_params() == osls.Quantifier(n_features=64, classifier="none").get_params()
    np.testing.assert_allclose(quantifier.predict(TARGET.to_numpy()), [0.7, 0.3], atol=0.04)


def test_an_option_that_a_pickle_lacks_has_its_default():
    older = osls.Quantifier(seed=4)
    del older.align
    assert restored(older).get_params() == osls.Quantifier(seed=4).get_params()


def test_a_newer_format_is_refused_by_name(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT", 99)
        newer = pickle.dumps(model)
    with pytest.raises(osls.InputError, match=r"pickled model has format 99.*Upgrade"):
        pickle.loads(newer)
