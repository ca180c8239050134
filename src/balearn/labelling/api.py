"""`balearn.suggest` and `balearn.predict`."""

import csv
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import pandas as pd
import torch

from balearn.acquisition.dispatch import check_pool_size
from balearn.base.errors import InputError
from balearn.base.seeds import derive_seed
from balearn.data.images.files import list_images
from balearn.data.labels.reading import Labels, read_labels
from balearn.data.labels.spreadsheet import guard
from balearn.kernels.device import choose_device
from balearn.labelling import notes, outputs
from balearn.labelling.album import open_album
from balearn.labelling.learner import Learner
from balearn.learner.acquirer import Acquirer
from balearn.learner.options import Options
from balearn.settings.functions import resolve_function
from balearn.settings.resolver import is_bayesian
from balearn.training.clustering import first_batch

MAX_BATCH = 10_000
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
    folder, options, files = Path(images).expanduser(), Options.of(settings), _files(labels)
    function = resolve_function(options.function.method.base, options.function.method.options)
    if "posterior" in function.needs and not is_bayesian(options.model.method):
        raise InputError(
            f"{options.function.name} needs a posterior, and {options.model.name} has none"
        )
    if (target := None if out is None else Path(out).expanduser()) is not None:
        outputs.check_table(target, files)
        outputs.check_page(target.with_suffix(".html"))
    learner, said = _learner(folder, _read(folder, labels, files), options)
    album, loop, trend = learner.album, options.settings.loop, None
    seed = derive_seed(options.settings.seed, len(learner.train), "acquire")
    columns: dict[str, Any] = {"guess": "", "confidence": float("nan")}
    if len(learner.pool) == 0:
        chosen = learner.pool
        said.append("Every image is labelled or skipped, so there is nothing to suggest.")
    elif len(learner.classes) < 2:
        chosen = first_batch(album.images, learner.pool, n, seed)
        said.append("A model needs two classes, so this batch is a spread of typical images.")
    else:
        check_pool_size(function, len(learner.pool))  # before the training
        predictor, trend = learner.fit()
        acquirer = Acquirer(function, predictor, album.images, loop.scoring, loop.rescore)
        chosen = acquirer.from_pool(n, learner.pool, learner.train, seed)
        columns["guess"], columns["confidence"] = _guesses(
            learner, learner.predict(predictor, chosen).probs
        )
        said.append(notes.about_trend(trend))
    names = album.first_names()
    table = pd.DataFrame(
        {"path": _paths(names[row] for row in chosen.tolist()), "label": ""} | columns
    )
    if target is not None:
        receipt = outputs.write_table(target, table, files)
        outputs.write_page(target.with_suffix(".html"), folder, table, said, target, receipt)
    return Batch(
        table, dict(learner.counts), trend.changed if trend else None, album.unreadable, said
    )


def predict(
    images: Place, labels: GivenLabels, out: Place | None = None, **settings: Any
) -> Prediction:
    """A label for every image under the folder `images`. The arguments are as for `suggest`."""
    folder, options, files = Path(images).expanduser(), Options.of(settings), _files(labels)
    if (target := None if out is None else Path(out).expanduser()) is not None:
        outputs.check_table(target, files)
    names, given = _read(folder, labels, files)
    _need_two_classes(set(given.labels.values()))  # before the images, which may take long
    learner, said = _learner(folder, (names, given), options)
    _need_two_classes(set(learner.classes))
    predictor, trend = learner.fit()
    found = learner.predict(predictor, learner.everything)
    guesses, confidence = _guesses(learner, found.probs)
    uncertainty = {"epistemic": found.epistemic.tolist(), "aleatoric": found.aleatoric.tolist()}
    table = pd.DataFrame({"label": guesses, "confidence": confidence} | uncertainty)
    table = table.iloc[list(learner.album.rows.values())].reset_index(drop=True)
    table.insert(0, "path", _paths(learner.album.rows))
    doubts, checked = _doubts(learner, given)
    said.append(notes.about_trend(trend))
    if checked:
        said.append(notes.about_accuracy(checked - len(doubts), checked))
    if target is not None:
        outputs.write_table(target, table, files)
    changed = trend.changed if trend else None
    return Prediction(table, dict(learner.counts), changed, learner.album.unreadable, said, doubts)


def _paths(names: Iterable[str]) -> pd.Series:
    """As objects, since pandas's strings cannot hold a file name that is not Unicode."""
    return pd.Series(list(names), dtype=object)


def _files(labels: GivenLabels) -> list[Path]:
    if labels is None or isinstance(labels, Mapping | pd.Series | pd.DataFrame):
        return []
    return [
        Path(f).expanduser()
        for f in ([labels] if isinstance(labels, str | os.PathLike) else labels)
    ]


def _read(folder: Path, labels: GivenLabels, files: list[Path]) -> tuple[list[str], Labels]:
    names = list_images(folder)
    if isinstance(labels, pd.DataFrame):
        if not {"path", "label"} <= set(labels):
            raise InputError("a table of labels needs the columns 'path' and 'label'")
        labels = labels.set_index("path")["label"]
    if not isinstance(labels, Mapping | pd.Series):
        return names, read_labels(files, names, root=folder)
    # Through a file, so that a mapping gets the same matching and the same checks.
    with TemporaryDirectory() as scratch:
        with (path := Path(scratch, "labels.csv")).open("w", encoding="utf-8", newline="") as file:
            rows = [
                [guard("" if pd.isna(cell) else str(cell)) for cell in row]
                for row in labels.items()
            ]
            csv.writer(file).writerows([["path", "label"], *rows])
        return names, read_labels([path], names, root=folder)


def _learner(
    folder: Path, listing: tuple[list[str], Labels], options: Options
) -> tuple[Learner, list[str]]:
    names, labels = listing
    if options.threads_given:
        torch.set_num_threads(options.settings.threads)
    album = open_album(folder, names, options, choose_device(options.settings.device))
    learner = Learner(album, labels, options)
    return learner, list(notes.about_inputs(learner, labels))


def _need_two_classes(classes: set[str]) -> None:
    if len(classes) < 2:
        found = f"only {min(classes)!r} has any" if classes else "there are none"
        raise InputError(f"predicting needs labels of at least two classes, and {found}")


def _guesses(learner: Learner, probs: torch.Tensor) -> tuple[list[str], list[float]]:
    confidence, guesses = probs.clamp_max(1).max(dim=1)
    return [learner.classes[guess] for guess in guesses.tolist()], confidence.tolist()


def _doubts(learner: Learner, given: Labels) -> tuple[pd.DataFrame, int]:
    """The labels that a model trained without them rejects, and how many could be checked."""
    probs, rows = learner.cross_validate(), learner.album.rows
    file_of = {rows[name]: name for name in reversed(given.labels) if name in rows}
    names = [file_of[row] for row in learner.given]
    table = pd.DataFrame(
        {
            "path": _paths(names),
            "label": list(learner.given.values()),
            "guess": _guesses(learner, probs)[0],
            "probability": probs.gather(1, learner.train.labels.cpu()[:, None])[:, 0].tolist(),
            "place": _paths(given.places[name] for name in names),
        }
    ).dropna()
    doubted = table[table.label != table.guess].sort_values("probability", kind="stable")
    return doubted.reset_index(drop=True), len(table)
