"""The manual's links lead somewhere, and it names every option."""

import dataclasses
import re
from pathlib import Path

import pytest

from osls_dask import options

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "cluster/README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], anchor


def test_every_option_is_named():
    manual = "".join(page.read_text() for page in PAGES).replace("-", "_")
    kinds = [kind for kind in vars(options).values() if dataclasses.is_dataclass(kind)]
    names = {field.name for kind in kinds for field in dataclasses.fields(kind)}
    assert {"n_features", "in_order"} <= names
    assert [name for name in names if not re.search(rf"`(__)?{name}\b", manual)] == []
