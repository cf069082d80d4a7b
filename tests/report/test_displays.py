"""HTML and plots: they show the result's own figures, and the user's text stays text."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex

import osls_dask as osls
from osls_dask.report import phrases
from osls_dask.report.colours import UNKNOWN_COLOUR
from osls_dask.report.files import as_html
from tests import oracle

LABELS = {"ant": "<script>alert(1)</script>", "bee": r"_$\nosuch$", "cat": '猫" onload="x'}
GROUP = "<img src=x>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def odd_model():
    source = oracle.table([90, 500, 500]).replace({"label": LABELS}).rename(columns={"a": "<b>"})
    return osls.fit(source, "label", n_features=64, classifier="none")


@pytest.fixture(scope="module")
def target():
    rows = oracle.table([400, 300, 100, 200], 1, labelled=False).rename(columns={"a": "<b>"})
    return rows.assign(**{"<i>": [GROUP, "$x"] * 500})


@pytest.fixture(scope="module", params=[None, "<i>"])
def result(request, odd_model, target):
    yield osls.estimate(odd_model, target, by=request.param)
    pyplot.close("all")


def test_notebook_displays_keep_text_as_text(odd_model, target, result):
    summary = osls.summarize(odd_model, target, by="<i>")
    unknown = phrases.share(oracle.entry(result)["unknown"])
    expected = [(odd_model, LABELS.values()), (result, [*LABELS.values(), unknown]), (summary, [f"<i>={GROUP}"])]
    for shown, texts in expected:
        page = Page(shown._repr_html_())
        assert not page.tags & {"script", "img", "b", "i"}
        assert set(texts) <= set(page.texts)


def test_the_report_is_one_page_that_loads_nothing(result):
    page = Page(as_html(result).decode())
    assert not page.tags & {"script", "b", "i"}
    icon, picture = (value for name, value in page.attributes if name in ("src", "href"))
    assert icon == "data:,"
    drawing = ElementTree.fromstring(base64.b64decode(picture.removeprefix("data:image/svg+xml;base64,")))
    assert set(LABELS.values()) <= set(drawing.itertext())
    assert {"Inputs and settings", "Weighting", "robust", *LABELS.values()} <= set(page.texts)
    assert any("few-class-rows" in text for text in page.texts)


def test_the_plot_draws_the_shares_and_only_the_unknown_in_red(result):
    frame, bars = result.to_frame(), result.plot().axes[-1].patches
    sizes = np.array([bar.get_height() if "group.<i>" in frame else bar.get_width() for bar in bars])
    red = np.array([to_hex(bar.get_facecolor()) == UNKNOWN_COLOUR for bar in bars])
    np.testing.assert_allclose(sorted(sizes), sorted(frame.share), atol=1e-12)
    np.testing.assert_allclose(sizes[red], frame.share[frame.kind == "unknown"])


def test_the_plot_draws_the_intervals(result):
    frame = result.to_frame()
    ends = np.array(result.plot().axes[0].collections[0].get_segments())[:, :, int("group.<i>" in frame)]
    shown = frame[frame.kind == "unknown"] if "group.<i>" in frame else frame
    np.testing.assert_allclose(sorted(ends.tolist()), sorted(shown[["low", "high"]].to_numpy().tolist()), atol=1e-12)
