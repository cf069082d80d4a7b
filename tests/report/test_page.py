"""What the report says: its opening, the source's mix, and where it uses red."""

import base64
import re
import warnings
from datetime import UTC, datetime
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import osls_dask as osls
from osls_dask.commands.estimate.command import estimate
from osls_dask.execution.runner import Runner
from osls_dask.lake.identity import FileInput, FilteredInput, SnapshotInput, TableInput
from osls_dask.options import EstimateOptions
from osls_dask.report import phrases
from osls_dask.report.files import EXPLANATION_FORMATS, as_html
from osls_dask.report.origins import describe_inputs
from osls_dask.report.verdict import verdict
from tests import oracle

# Of Matplotlib's own fonts, the default lacks this letter and STIX has it.
RARE_LETTER = "\N{HIRAGANA LETTER NO}"


def text_of(html):
    return " ".join(re.sub(r"<style>.*?</style>|<[^>]*>", " ", html, flags=re.S).split())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    oracle.table([600, 300, 100]).replace({"label": {"cat": RARE_LETTER}}).to_parquet(folder / "source.parquet")
    osls.fit(folder / "source.parquet", "label", n_features=64, classifier="none").save(folder / "m.osls")
    (folder / "days").mkdir()
    for day, counts in {"mon": [100, 100, 300], "tue": [600, 150, 150, 600]}.items():
        oracle.table(counts, 1, False).assign(day=day).to_parquet(folder / f"days/{day}.parquet")
    return folder


@pytest.fixture(scope="module")
def daily(folder):
    return osls.estimate(folder / "m.osls", folder / "days", by="day", align="off")


@pytest.fixture(scope="module")
def calm(folder):
    return osls.estimate(folder / "m.osls", folder / "days", where="day = 'mon'", align="off")


def test_the_verdict_comes_first_then_the_advice_and_the_warnings_and_inputs_last(folder, daily):
    before = datetime.now(UTC).replace(second=0, microsecond=0)
    html = as_html(daily._with_alert(0.1)).decode()
    text = text_of(html)
    said = [
        f"Alert: {phrases.share(daily.to_dict()['estimates'][1]['unknown'])} is unknown in day=tue",
        "What to do",
        "Why day=tue alerted",
        "Warnings: none",
        f"Target 2,000 rows in 2 groups, from 2 files in {folder}/days",
        f"Source 1,000 rows in 3 classes, from {folder}/source.parquet",
        f"Model {daily.to_frame().model[0]}, from {folder}/m.osls",
    ]
    assert sorted(said, key=text.index) == said
    assert html.index("<picture>") < html.index("What to do") < html.index("<details>")
    assert (
        before <= datetime.strptime(text.split("Date ")[1][:20] + "+0000", "%Y-%m-%d %H:%M UTC%z") <= datetime.now(UTC)
    )
    assert not re.search("n_features|coef0|fingerprint|something new appeared|<details open", html)
    assert names_in(html, "The shares") >= {"Alert level, 10%", "Alert", "No alert", "95% interval"}
    assert str(folder) not in str(daily.to_dict())


@pytest.mark.parametrize(
    ("name", "periods"), [("year", [1999, 2000, 2001, 2002]), ("ds", [f"2026-01-0{n}" for n in "1234"])]
)
@pytest.mark.parametrize(("new", "trend"), [([0, 0, 600, 300], "has risen"), ([300, 600, 0, 0], "has fallen")])
def test_a_report_over_time_opens_with_the_latest_period_and_the_trend(folder, name, periods, new, trend):
    days = [oracle.table([300, 300, 300, n], 3, False).assign(**{name: at}) for at, n in zip(periods, new, strict=True)]
    result = osls.estimate(folder / "m.osls", pd.concat(days), by=name, align="off")._with_alert(0.1)
    opening = verdict(result.to_dict())
    assert re.search(f"in the latest period, {name}={periods[-1]} .* {trend}.* 2 of the 4 periods alerted", opening)
    assert opening.startswith("Alert") == bool(new[-1])
    assert f"Why {name}={periods[3 if new[-1] else 1]} alerted" in as_html(result).decode()


@pytest.mark.parametrize(
    ("figures", "written"),
    [
        ((0.18971, 0, 1), ["19%", "0% to 100%"]),
        ((0.18971, 0.171, 0.2087), ["19.0%", "17.1% to 20.9%"]),
        ((0.18971, 0.1882, 0.1913), ["18.97%", "18.82% to 19.13%"]),
    ],
)
def test_a_figure_has_the_digits_that_its_interval_bears(figures, written):
    assert phrases.figures(dict(zip(("share", "low", "high"), figures, strict=True))) == written


def test_the_source_s_mix_stands_beside_the_target_s(daily, calm):
    assert re.search(r"ant \S+ \S+ to \S+ 60.0%", text_of(calm._repr_html_()))
    ants = daily.to_frame().query("label == 'ant'").share.tolist()
    text = text_of(daily._repr_html_())
    assert "(source) 60.0% 30.0% 10.0%" in text
    overall = re.search(r"\(all\) 2,000 \S+ \S+ to \S+ ([\d.]+)%", text)[1]
    assert float(overall) == pytest.approx(100 * (ants[0] + 3 * ants[1]) / 4, abs=0.5)


def test_only_a_clear_unknown_share_is_red(daily, calm):
    assert 'class="unknown"' not in calm._repr_html_()
    assert "cannot be told from none" in calm._repr_html_()
    assert re.findall(r'<tr class="unknown"><td>(.*?)<', daily._repr_html_()) == ["tue"]


@pytest.mark.parametrize(
    ("options", "said"),
    [({"closed_set": True}, "Nothing is taken to be unknown"), ({"max_missing": 1}, "None of the 2 groups had")],
)
def test_groups_with_no_unknown_or_no_rows(folder, options, said):
    days = [
        oracle.table([100] * 3, 2, False).assign(day="mon"),
        oracle.table([1], 2, False).assign(day="tue", a=np.nan),
    ]
    result = osls.estimate(folder / "m.osls", pd.concat(days), by="day", align="off", **options)
    assert said in verdict(result.to_dict())
    text = text_of(result._repr_html_())
    assert re.search(
        rf"mon 300 .* {phrases.share(result.to_dict()['estimates'][0]['classes'][0])} .*tue 0 n/a n/a", text
    )
    assert "Warning (no-usable-rows) in day=tue" in text


def test_a_saved_plot_takes_letters_from_another_font(calm):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        figure = calm.plot()
        figure.savefig(BytesIO(), format="png")
    assert RARE_LETTER in [label.get_text() for label in figure.axes[0].get_yticklabels()]
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("uris", "expected"),
    [
        (["/a/day=1/x", "/a/day=10/x", "/a/day=1/y"], "3 files in /a"),
        (["s3://one/x", "s3://one/y"], "2 files in s3://one"),
        (["s3://one/x", "s3://other/x"], "s3://one/x; s3://other/x"),
        (["/a/x", "/b/x", "/c/x", "/d/x"], "/a/x; /b/x; /c/x and 1 more"),
    ],
)
def test_files_are_named_by_what_they_share(uris, expected):
    assert describe_inputs([FileInput(uri, 1, None) for uri in uris], {}) == expected


def test_other_inputs_are_named():
    inputs = [FilteredInput(SnapshotInput("/t", "7"), "a > 1"), TableInput("", 5)]
    expected = "/t at snapshot 7; 1 table in memory, where a > 1, weighted by w"
    assert describe_inputs(inputs, {"where": "a > 1", "weight": "w"}) == expected


def names_in(html, picture="The classes and the unknown"):
    picture = re.search(rf'<img alt="{picture}[^>]*base64,([^"]*)"', html)[1]
    return set(re.findall(r">([^<>]+)</text>", base64.b64decode(picture).decode()))


def test_an_estimate_s_page_draws_the_group_with_the_most_unknown(folder):
    result = estimate(
        Runner.on(None), folder / "m.osls", folder / "days", EstimateOptions(by=("day",), align="off"), ["a.HTML"]
    )
    calm, odd = (entry.picture for entry in result._entries)
    assert 3 not in calm.owners
    assert np.bincount(odd.owners, odd.parts) == pytest.approx([0.4, 0.1, 0.1, 0.4], abs=0.04)
    html = as_html(result).decode()
    assert names_in(html) == {"ant", "bee", RARE_LETTER, "(unknown)"}
    assert "some of the rows of day=tue" in html


def test_an_explanation_s_page_has_the_clusters_and_where_they_were_seen(folder):
    explanation = osls.explain(folder / "m.osls", folder / "days", by="day", align="off")
    html = EXPLANATION_FORMATS["html"](explanation).decode()
    cluster = explanation.to_dict()["clusters"][0]
    assert re.search(r"is unknown in day=tue .* form 1 cluster.* Warnings", text_of(html))
    assert f"Cluster 1 {' '.join(phrases.figures(cluster))}" in text_of(html)
    assert f"Cluster 1 1 of 2 {phrases.share(cluster['groups'][1])} in tue" in text_of(html)
    assert names_in(html) >= {"ant", "bee", RARE_LETTER, "Cluster 1"}
    figure = explanation.plot()
    assert len(figure.axes) == 1 + len(explanation.to_dict()["clusters"])
    pyplot.close(figure)
