"""`balearn.suggest` and `balearn.predict`."""

import csv
import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from balearn.base.errors import InputError
from balearn.data.images.files import list_folder
from balearn.data.labels.reading import Labels, read_labels
from balearn.data.labels.spreadsheet import guard
from balearn.labelling import notes, outputs
from balearn.labelling.checks import cross_validate, fit_with_trend
from balearn.labelling.options import labelling_options
from balearn.labelling.session import Session
from balearn.learner.options import Options
from balearn.learner.sources.files import FileSource

MAX_BATCH = 10_000
UNDERSTOOD = logging.getLogger("balearn.labelling")  # hears the first notes before any training
Place = str | os.PathLike[str]
GivenLabels: TypeAlias = (
    Place | Iterable[Place] | Mapping[str, str] | pd.Series | pd.DataFrame | None
)


@dataclass(frozen=True)
class Batch:
    table: pd.DataFrame  # path, label (empty), guess, confidence; best first
    counts: dict[str, int]  # labels by class
    changed: float | None  # the share of predictions that the last few labels moved
    unreadable: dict[str, str]  # the reason, by file
    notes: list[str]


@dataclass(frozen=True)
class Prediction(Batch):
    """Here `table` has path, label, confidence, epistemic and aleatoric, for every image."""

    doubts: pd.DataFrame  # path, label, guess, probability, place; the most doubtful first


def suggest(
    images: Place,
    labels: GivenLabels = None,
    n: int = 20,
    out: Place | None = None,
    **settings: Any,
) -> Batch:
    """The `n` images under the folder `images` that are most worth labelling next.

    `labels` is a labels file, several, a mapping from path to label, or a table with the columns
    `path` and `label`. With `out`, the batch is written there as CSV, with a page of its images
    beside it. `settings` are a study's.
    """
    if isinstance(n, bool) or not isinstance(n, int) or not 1 <= n <= MAX_BATCH:
        raise InputError(f"n should be a whole number from 1 to {MAX_BATCH:,}, not {n!r}")
    folder, options, files = _folder(images), labelling_options(settings), _files(labels)
    options.check_function()
    if (target := None if out is None else Path(out).expanduser()) is not None:
        outputs.check_table(target, files)
        outputs.check_page(target.with_suffix(".html"))
    session, said = _open(*_read(folder, labels, files, options), options)
    learner, trend = session.learner(), None
    columns: dict[str, Any] = {"guess": "", "confidence": float("nan")}
    if len(session.unlabelled) == 0:
        chosen = session.unlabelled
        said.append("Every image is labelled or skipped, so there is nothing to suggest.")
    elif len(session.classes) < 2:
        chosen = learner.query(n)
        said.append("A model needs two classes, so this batch is a spread of typical images.")
    else:
        learner.state.check_pool(len(session.unlabelled))  # before the training
        learner, trend = fit_with_trend(session)
        chosen = learner.query(n)
        columns["guess"], columns["confidence"] = _guesses(
            session, learner.predict_proba(at=chosen)
        )
        said.append(notes.about_trend(trend))
    paths = _paths(session.pool.paths[row] for row in chosen)
    table = pd.DataFrame({"path": paths, "label": ""} | columns)
    if target is not None:
        receipt = outputs.write_table(target, table, files)
        scale = session.pool.preparation.scale
        outputs.write_page(target, folder, scale, table, said, receipt)
    changed = trend.changed if trend else None
    return Batch(table, dict(session.counts), changed, session.pool.unreadable, said)


def predict(
    images: Place, labels: GivenLabels, out: Place | None = None, **settings: Any
) -> Prediction:
    """A label for every image under the folder `images`. The arguments are as for `suggest`."""
    folder, options, files = _folder(images), labelling_options(settings), _files(labels)
    if (target := None if out is None else Path(out).expanduser()) is not None:
        outputs.check_table(target, files)
    source, given = _read(folder, labels, files, options)
    _need_two_classes(set(given.labels.values()))  # before the images, which may take long
    session, said = _open(source, given, options)
    _need_two_classes(set(session.classes))
    learner, trend = fit_with_trend(session)
    found = learner.predictions()
    guesses, confidence = _guesses(session, found.probs.cpu().numpy())
    uncertainty = {"epistemic": found.epistemic.tolist(), "aleatoric": found.aleatoric.tolist()}
    table = pd.DataFrame({"label": guesses, "confidence": confidence} | uncertainty)
    table = table.iloc[list(session.rows.values())].reset_index(drop=True)
    table.insert(0, "path", _paths(session.rows))
    doubts, checked = _doubts(session, given)
    said.append(notes.about_trend(trend))
    if checked:
        said.append(notes.about_accuracy(checked - len(doubts), checked))
    if target is not None:
        outputs.write_table(target, table, files)
    changed = trend.changed if trend else None
    return Prediction(table, dict(session.counts), changed, session.pool.unreadable, said, doubts)


def _paths(names: Iterable[str]) -> pd.Series:
    """As objects, since pandas's strings cannot hold a file name that is not Unicode."""
    return pd.Series(list(names), dtype=object)


def _folder(images: Any) -> Path:
    if not isinstance(images, str | os.PathLike):
        kind = type(images).__name__
        raise InputError(f"images should name a folder, not be {kind}: for that, use a Learner")
    return Path(images).expanduser()


def _files(labels: GivenLabels) -> list[Path]:
    if labels is None or isinstance(labels, Mapping | pd.Series | pd.DataFrame):
        return []
    return [
        Path(f).expanduser()
        for f in ([labels] if isinstance(labels, str | os.PathLike) else labels)
    ]


def _read(
    folder: Path, labels: GivenLabels, files: list[Path], options: Options
) -> tuple[FileSource, Labels]:
    listing = list_folder(folder)
    source = FileSource(folder.name, folder, listing.images)
    source.notices += listing.notices()
    if not listing.images:
        source.survey()  # which says why, before every row is found to match nothing
    if isinstance(labels, pd.DataFrame):
        if not {"path", "label"} <= set(labels):
            raise InputError("a table of labels needs the columns 'path' and 'label'")
        labels = labels.set_index("path")["label"]
    if not isinstance(labels, Mapping | pd.Series):
        encoding = options.settings.data.encoding
        return source, read_labels(files, listing.images, root=folder, encoding=encoding)
    # Through a file, so that a mapping gets the same matching and the same checks.
    with TemporaryDirectory() as scratch:
        with (path := Path(scratch, "labels.csv")).open("w", encoding="utf-8", newline="") as file:
            rows = [[guard(_text(cell)) for cell in row] for row in labels.items()]
            csv.writer(file).writerows([["path", "label"], *rows])
        return source, read_labels([path], listing.images, root=folder, encoding="utf-8")


def _text(cell: Any) -> str:
    """pandas turns 1 into 1.0 once its column has an empty cell."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return "" if pd.isna(cell) is True else str(cell)


def _open(source: FileSource, labels: Labels, options: Options) -> tuple[Session, list[str]]:
    session = Session(source, labels, options)
    for note in (said := list(notes.about_inputs(session, labels))):
        UNDERSTOOD.info(note)
    return session, said


def _need_two_classes(classes: set[str]) -> None:
    if len(classes) < 2:
        found = f"only {min(classes)!r} has any" if classes else "there are none"
        raise InputError(f"predicting needs labels of at least two classes, and {found}")


def _guesses(session: Session, probs: np.ndarray) -> tuple[list[str], list[float]]:
    probs = probs.clip(max=1)
    return [session.classes[guess] for guess in probs.argmax(axis=1)], probs.max(axis=1).tolist()


def _doubts(session: Session, given: Labels) -> tuple[pd.DataFrame, int]:
    """The labels that a model trained without them rejects, and how many could be checked."""
    checked, rows = cross_validate(session), session.rows
    file_of = {rows[name]: name for name in reversed(given.labels) if name in rows}
    labels = {row: label for row, label in session.given.items() if row in checked}
    probs = np.array([checked[row] for row in labels]).reshape(-1, len(session.classes))
    own = [session.classes.index(label) for label in labels.values()]
    table = pd.DataFrame(
        {
            "path": _paths(file_of[row] for row in labels),
            "label": list(labels.values()),
            "guess": _guesses(session, probs)[0],
            "probability": probs[np.arange(len(own)), own].tolist(),
            "place": _paths(given.places[file_of[row]] for row in labels),
        }
    )
    doubted = table[table.label != table.guess].sort_values("probability", kind="stable")
    return doubted.reset_index(drop=True), len(table)
