"""The study's tables."""

from pathlib import Path

from balearn.report.folder import Study
from balearn.report.outputs import claim, write_text
from balearn.report.tables import accuracy, across, contrasts, design, scenarios
from balearn.report.tables.formats import to_csv, to_latex, to_markdown
from balearn.report.tables.table import Table

_BUILDERS = (
    contrasts.comparisons,
    contrasts.labels_saved,
    contrasts.recipe_gains,
    contrasts.by_pair,
    across.ranks,
    across.pairwise_wins,
    across.worst_case,
    scenarios.purchases,
    accuracy.labels_to_accuracy,
    accuracy.beside_thesis,
    accuracy.beside_slides,
    accuracy.last_round,
    accuracy.calibration,
    design.search,
    design.timing,
    design.datasets,
    design.networks,
    design.label_counts,
)
_FORMATS = {"csv": to_csv, "md": to_markdown, "tex": to_latex}


def build_tables(study: Study) -> dict[str, Table]:
    """The tables that have rows. Scripts rely on labels_to_accuracy, so it is always there."""
    tables = (build(study) for build in _BUILDERS)
    return {t.name: t for t in tables if t.records or t.name == "labels_to_accuracy"}


def write_tables(folder: Path) -> None:
    """Write each table to `folder`/tables as CSV, Markdown and LaTeX."""
    texts = {
        f"{name}.{suffix}": render(table)
        for name, table in build_tables(Study(folder)).items()
        for suffix, render in _FORMATS.items()
    }
    claim(folder / "tables", texts)
    for name, text in texts.items():
        write_text(folder / "tables" / name, text)
