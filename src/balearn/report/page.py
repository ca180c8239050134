"""report.html: one file that opens offline."""

import base64
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from balearn.report import published
from balearn.report.folder import Study
from balearn.report.health import warnings
from balearn.report.outputs import read_manifest, write_text
from balearn.report.tables import build_tables
from balearn.report.verdict import conditions, verdict


def write_page(folder: Path) -> None:
    """Write `folder`/report.html, with the figures that `write_figures` left there."""
    study = Study(folder)
    environment = Environment(
        loader=PackageLoader("balearn.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["setting"] = _setting
    page = environment.get_template("report.html").render(
        record=study.record,
        datasets=[_dataset(study, name) for name in study.datasets],
        tables=build_tables(study),
        figures=list(_figures(folder / "figures")) if study.settings["report"]["figures"] else [],
        missing=[cell for cell in study.record["cells"] if not cell["finished"]],
        settings=dict(_flatten(study.settings)),
        published=published,
    )
    write_text(folder / "report.html", page)


def _dataset(study: Study, name: str) -> dict[str, Any]:
    data = study.prepared(name)
    return {
        "name": name,
        "answers": verdict(study, name),
        "conditions": {grid.recipe: conditions(study, grid) for grid in study.grids_of(name)},
        "warnings": warnings(study, name),
        "notices": [n for n in data.notices if n not in study.record["notices"]] if data else [],
    }


def _figures(folder: Path) -> Iterator[dict[str, Any]]:
    for figure in read_manifest(folder).get("figures", []):
        path = folder / Path(f"{figure['stem']}.png").name
        if path.is_file():
            with Image.open(path) as image:
                width, height = image.size
            encoded = base64.b64encode(path.read_bytes()).decode()
            yield figure | {"png": encoded, "width": width, "height": height}


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _setting(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
