import re
import runpy

import pytest
from studies import ROOT

from balearn.settings.functions import FUNCTIONS
from balearn.settings.methods import MODELS, RECIPES, TRUNKS


def test_the_settings_page_is_current():
    path = ROOT / "docs/settings.md"
    assert path.read_text() == runpy.run_path(ROOT / "docs/generate.py")["pages"]()[path], (
        "make docs"
    )


def test_the_methods_page_has_every_name():
    page = (ROOT / "docs/methods.md").read_text()
    assert not [
        name for name in [*FUNCTIONS, *MODELS, *RECIPES, *TRUNKS] if f"`{name}`" not in page
    ]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    def leads_somewhere(file, heading):
        if not (path := page.parent / file if file else page).exists() or not heading:
            return path.exists()
        titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
        return heading in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]

    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    assert not [link for link in links if not leads_somewhere(*link)]
