"""`like` fixes the feature map, so an option that asks for another is refused, even if its value is the default."""

import pickle

import pytest
from sklearn.base import clone

import osls_dask as osls
from tests import oracle

SOURCE = oracle.table([100] * 3)
THEIRS = {"kernel": "laplacian", "n_features": 64, "classifier": "none", "seed": 3, "degree": 2, "coef0": 0.5}
DEFAULTS = {"kernel": "gaussian", "n_features": 512, "classifier": "auto", "seed": 0, "degree": 3, "coef0": 1}
OTHERS = {"bandwidth": 2, "columns": ["b", "a", "c"]}


@pytest.fixture(scope="module")
def like():
    return osls.fit(SOURCE, "label", **THEIRS)


@pytest.mark.parametrize(("name", "value"), (DEFAULTS | OTHERS).items())
def test_a_conflict_is_refused_by_every_face(like, name, value):
    quantifier = osls.Quantifier(like=like, **{name: value})
    quantifiers = [quantifier, clone(quantifier), pickle.loads(pickle.dumps(quantifier))]
    quantifiers.append(osls.Quantifier(like=like).set_params(**{name: value}))
    calls = [lambda one=one: one.fit(SOURCE[[*"abc"]], SOURCE.label) for one in quantifiers]
    calls += [lambda job=job: job(SOURCE, "label", like=like, **{name: value}) for job in (osls.fit, osls.validate)]
    for call in calls:
        with pytest.raises(osls.InputError, match=f"and '{name}' would change them"):
            call()


def test_options_that_agree_or_are_not_given_are_accepted(like):
    models = [osls.fit(SOURCE, "label", like=like, **options) for options in ({}, THEIRS, {"bandwidth": None})]
    quantifier = osls.Quantifier(like=like)
    for one in (quantifier, clone(quantifier), osls.Quantifier(**quantifier.get_params())):
        models.append(one.fit(SOURCE[[*"abc"]], SOURCE.label).model_)
    assert {model._describe()["fingerprint"] for model in models} == {like._describe()["fingerprint"]}


class Narrow(osls.Quantifier):
    def __init__(self, *, kernel="gaussian", like=None):
        super().__init__(kernel=kernel, like=like)


def test_the_defaults_that_a_subclass_passes_on_are_no_conflict(like):
    params = Narrow(like=like).get_params()
    for one in (Narrow(like=like), Narrow(**params), Narrow().set_params(**params)):
        assert one.fit(SOURCE[[*"abc"]], SOURCE.label).model_._describe()["settings"]["kernel"] == "laplacian"


def test_lists_of_another_length_are_refused():
    like = osls.fit(SOURCE.assign(v=list(SOURCE[["a", "b"]].to_numpy())), "label", columns="v", n_features=64)
    with pytest.raises(osls.InputError, match="list of 3 numbers where 2"):
        osls.fit(SOURCE.assign(v=list(SOURCE[[*"abc"]].to_numpy())), "label", like=like)
