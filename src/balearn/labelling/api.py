"""`balearn.suggest` and `balearn.predict`."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from balearn.base.errors import InputError
from balearn.base.wording import counted, some_of
from balearn.data.labels.marks import Mark, check_cell, content_cell
from balearn.data.labels.reading import Labels
from balearn.data.spelling import alike
from balearn.labelling import notes, outputs, predictions, sorting
from balearn.labelling.accuracy import Accuracy
from balearn.labelling.doubts import changed_share, find_doubts
from balearn.labelling.given import GivenLabels, Place, folder_of, read_folder, tables_of
from balearn.labelling.later import LaterFolder, saved_model
from balearn.labelling.options import labelling_options
from balearn.labelling.predictions import as_paths, label_everything
from balearn.labelling.session import Session, Trainer, open_pictures
from balearn.learner import saving
from balearn.learner.learner import Learner
from balearn.learner.options import Options
from balearn.learner.sources.files import FileSource

MAX_BATCH = 10_000
UNDERSTOOD = logging.getLogger("balearn.labelling")  # hears the first notes before any training
_UNFAMILIAR = 20
_DOUBTS = ["path", "label", "guess", "probability", "place"]


@dataclass(frozen=True)
class Batch:
    table: pd.DataFrame  # path, label (empty), guess, confidence, content; best first
    counts: dict[str, int]  # labels by class
    unreadable: dict[str, str]  # the reason, by file
    notes: list[str]
    _changed: Callable[[], float | None] | None = field(repr=False, compare=False)

    @cached_property
    def changed(self) -> float | None:
        """The share of predictions that a random few of the labels move. It trains again."""
        return self._changed() if self._changed else None

    def __getstate__(self) -> dict[str, Any]:
        return {"changed": self.changed} | vars(self) | {"_changed": None}


@dataclass(frozen=True)
class Prediction(Batch):
    """Here `table` has the columns of predictions.csv, for every image."""

    doubts: pd.DataFrame  # path, label, guess, probability, place; the most doubtful first
    unfamiliar: list[str]  # the images least like any that is labelled, or that a model knows
    accuracy: Accuracy | None  # with its 95% interval, of the rows whose source is `model`
    by_class: pd.DataFrame  # recall and precision, likewise
    confusion: pd.DataFrame  # the check's answers by the model's guesses
    drift: bool | None  # whether the images are unlike those that a saved model was trained among


def suggest(
    images: Place,
    labels: GivenLabels = None,
    n: int = 20,
    out: Place | None = None,
    *,
    check: bool = False,
    model: Place | Learner | None = None,
    **settings: Any,
) -> Batch:
    """The `n` images under the folder `images` that are most worth labelling next.

    `labels` is a labels file, class folders, a mapping from path to label, a table with the columns
    `path` and `label`, or a list of those. With `out`, the batch is written there as CSV, with a
    page of its images beside it. With `check`, the batch is a random sample with no guesses, from
    which `predict` measures the accuracy. A saved `model` chooses what it most needs to learn about
    this folder. `settings` are a study's.
    """
    if isinstance(n, bool) or not isinstance(n, int) or not 1 <= n <= MAX_BATCH:
        raise InputError(f"n should be a whole number from 1 to {MAX_BATCH:,}, not {n!r}")
    folder, options, tables = folder_of(images), labelling_options(settings), tables_of(labels)
    files = [table for table in tables if isinstance(table, Path)]
    options.check_function()
    if target := _path("out", out):
        outputs.check_not_the_pages(target)
        outputs.check_table(target, files)
        outputs.check_page(target.with_suffix(".html"))
    source, given = read_folder(folder, tables, options.settings.data.encoding)
    saved = None if model is None else saved_model(model, options, to_learn=not check)
    session, trainer, later, said = _open(source, given, options, saved)
    columns: dict[str, Any] = {"guess": "", "confidence": float("nan")}
    paths, marks, changed = list[str](), {}, None
    if later:
        said += later.notes(is_as_saved=False)
    if check and (marks := (going_on := session.check().going_on).upcoming(n)):
        paths = [session.pictures.path_of[content] for content in marks]
        marks = _sealed(
            marks, session if going_on.given else session.without_check(), trainer, later
        )
        if given.checked and not going_on.given:
            said.append("This check starts afresh. The last one's answers will be trained on.")
        said.append(
            "This batch is a random sample, which no model will train on. Answer every row, and "
            "`predict` gives the accuracy."
        )
    elif len(session.open) == 0:
        said.append("Every image is labelled or skipped, so there is nothing to suggest.")
    else:
        learner = later.to_choose(session) if later else trainer.learner(session)
        rows = learner.query(n, among=session.open)
        paths = [session.pool.paths[row] for row in rows]
        if len(session.classes) < 2:
            said.append("A model needs two classes, so this batch is a spread of typical images.")
        else:
            probs = learner.predict_proba(at=rows).clip(max=1)
            columns["guess"] = learner.classes_[probs.argmax(axis=1)].tolist()
            columns["confidence"] = probs.max(axis=1).tolist()
            changed = partial(changed_share, trainer, session, learner)
            said += notes.about_choices(learner.choices)
    columns["content"] = [content_cell(session.pictures.contents[path]) for path in paths]
    if check:
        columns["check"] = list(map(check_cell, marks.values()))
    table = pd.DataFrame({"path": as_paths(paths), "label": ""} | columns)
    if target:
        outputs.write_batch(target, table, files, folder, session.pool.preparation.scale, said)
    return Batch(table, dict(session.counts), session.pool.unreadable, said, changed)


def predict(
    images: Place,
    labels: GivenLabels = None,
    out: Place | None = None,
    *,
    model: Place | Learner | None = None,
    save_model: Place | None = None,
    sort_into: Place | None = None,
    max_error: float | None = None,
    probabilities: bool = False,
    **settings: Any,
) -> Prediction:
    """A label for every image under the folder `images`. The arguments are as for `suggest`.

    A saved `model` takes the place of training. With `labels` other than a check's, it learns from
    those and its own. `sort_into` is a new folder for copies of the images, by class. With
    `max_error`, a share such as 0.05, the labels that the check cannot promise at that rate are
    marked for review. `probabilities` adds a column for each class.
    """
    folder, options, tables = folder_of(images), labelling_options(settings), tables_of(labels)
    files = [table for table in tables if isinstance(table, Path)]
    if max_error is not None and not (isinstance(max_error, float) and 0 < max_error < 1):
        raise InputError(
            f"max_error should be a share between 0 and 1, such as 0.05, not {max_error!r}"
        )
    if target := _path("out", out):
        outputs.check_not_the_pages(target)
        outputs.check_table(target, files)
    if model_file := _path("save_model", save_model):
        outputs.check_writable(model_file)
        saving.check_target(model_file)
        if target and target.resolve() == model_file.resolve():
            raise InputError("save_model needs a file of its own")
    source, given = read_folder(folder, tables, options.settings.data.encoding)
    if sorted_folder := _path("sort_into", sort_into):
        sorting.check_destination(sorted_folder, folder, set(given.labels.values()))

    learns = model is None or bool(given.labels)
    if model is None:
        _need_two_classes(given, given.labels.values())  # before the images, which may take long
    elif model_file and not learns:
        raise InputError("save_model needs labels for the model to learn from")
    saved = None if model is None else saved_model(model, options, learns)
    session, trainer, later, said = _open(source, given, options, saved)
    doubts, changed, unfamiliar = pd.DataFrame(columns=_DOUBTS), None, list[str]()
    if later and not learns:
        learner = later.learner
    else:
        _need_two_classes(given, session.classes)
        learner = trainer.learner(session)
        said += notes.about_choices(learner.choices)
        changed = partial(changed_share, trainer, session, learner)
        doubts, unfamiliar = _doubts(trainer, session, said), _unfamiliar(session, learner)
    strangeness = later.strangeness(session) if later else None
    if later:
        said += later.notes(is_as_saved=not learns and not given.checked)
        unfamiliar = later.strangest
    labelled = label_everything(session, learner, max_error, probabilities, strangeness)
    table = labelled.table
    said += notes.about_results(labelled, max_error)

    if target:
        outputs.write_table(target, table, files)
    if model_file:
        # A drifted folder's strange images become familiar only by lying near a label.
        unknown = strangeness.is_unknown if later and later.drift and strangeness else ()
        predictions.save_model(learner, model_file, np.flatnonzero(unknown))
        said.append(notes.about_saving(learner))
    if sorted_folder and (
        gone := sorting.sort_into(sorted_folder, folder, table, session.pictures.contents)
    ):
        said.append(
            f"Not copied, being gone or changed: {counted(len(gone), 'image')}: {some_of(gone)}."
        )
    unreadable = session.pool.unreadable
    return Prediction(
        table,
        dict(session.counts),
        unreadable,
        said,
        changed,
        doubts,
        unfamiliar,
        labelled.assessment.accuracy,
        labelled.by_class,
        labelled.confusion,
        later.drift if later else None,
    )


def _path(name: str, given: Any) -> Path | None:
    try:
        return None if given is None else Path(given).expanduser()
    except TypeError:
        raise InputError(f"{name} should be a path, not {type(given).__name__}") from None


def _open(
    source: FileSource, labels: Labels, options: Options, saved: Learner | None
) -> tuple[Session, Trainer, LaterFolder | None, list[str]]:
    """With the first notes, which are logged before any training."""
    later = LaterFolder.open(source, saved) if saved else None
    pictures, trainer = (later.pictures, later.trainer) if later else open_pictures(source, options)
    session = Session(pictures, labels, options.settings.seed)
    for label, other, is_a_slip in alike([*pictures.remembered.values(), *session.known.values()]):
        if is_a_slip and other in pictures.remembered.values() and label in session.known.values():
            raise InputError(
                f"the label {label!r} is much like the model's class {other!r}: spell them the same"
            )
    for note in (said := [*notes.about_inputs(session), *filter(None, [trainer.about])]):
        UNDERSTOOD.info(note)
    return session, trainer, later, said


def _sealed(
    marks: dict[str, Mark], session: Session, trainer: Trainer, later: LaterFolder | None
) -> dict[str, Mark]:
    """With the present model's guesses, to tell later which mistakes were mended."""
    if later and not session.own:
        learner = later.learner
    elif len(session.classes) > 1 and (not later or later.memory.inputs is not None):
        learner = trainer.learner(session)
    else:
        return marks
    guesses = learner.predict(at=[session.pictures.row_of[content] for content in marks])
    return {c: marks[c].sealed(c, str(guess)) for c, guess in zip(marks, guesses, strict=True)}


def _need_two_classes(labels: Labels, classes: Iterable[str]) -> None:
    if len(classes := set(classes)) < 2:
        found = f"only {min(classes)!r} has any" if classes else "there are none"
        aside = ", outside the check" * bool(labels.checked)
        raise InputError(f"predicting needs labels of at least two classes, and {found}{aside}")


def _doubts(trainer: Trainer, session: Session, said: list[str]) -> pd.DataFrame:
    found, rows, labels = find_doubts(trainer, session), session.rows, session.labels
    if found.look_shuffled:
        said.append(notes.LOOK_SHUFFLED)
    file_of = {rows[name]: name for name in reversed(labels.labels) if name in rows}
    table = found.table[found.table.row.isin(file_of)].reset_index(drop=True)
    paths = [file_of[row] for row in table.row]
    places = as_paths(labels.places[path] for path in paths)
    return table.assign(path=as_paths(paths), place=places)[_DOUBTS]


def _unfamiliar(session: Session, learner: Learner) -> list[str]:
    novelty = session.pictures.likeness(learner).novelty([*session.given, *session.skipped])
    rows = session.open[(-novelty[session.open]).argsort(kind="stable")[:_UNFAMILIAR]]
    return [session.pool.paths[row] for row in rows]
