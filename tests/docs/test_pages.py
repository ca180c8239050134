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
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert not [target for target in targets if not (page.parent / target).exists()]
