"""Keeping a study's finished cells in results/published/, if it is the experiment named."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from experiment import Experiment

from balearn.base.errors import InputError, unknown_name
from balearn.base.storage import read_json, read_table, write_table
from balearn.report.folder import KEYS
from balearn.settings.methods import RECIPES
from balearn.settings.reading import PRESETS, flatten, resolve_settings
from balearn.settings.yaml_text import read_yaml

COLUMNS = [
    *KEYS,
    *("round", "n_train", "n_labels", "accuracy", "nll", "ece", "epochs"),
    *("pool_uncertainty", "test_uncertainty", "added_copies", "added_batch_copies"),
    *("seconds_train", "seconds_evaluate", "seconds_acquire"),
]
# Settings that may differ from the study file's: they leave it the same experiment.
FREE = {"runs", "report", "keep", "timing"}
FREE |= {"device", "cuda_graphs", "threads", "resources", "precision"}


def study_files(root: Path) -> dict[str, Path]:
    return {path.stem: path for path in root.glob("benchmarks/studies/*.yaml")} | PRESETS


def record(root: Path, name: str, study: Path, commit: str, *, add: bool = False) -> None:
    """`commit` ran the study. With `add`, the recorded cells that it lacks are kept."""
    if name not in (files := study_files(root)):
        raise InputError(unknown_name("experiment", name, files))
    if not (study / "results.parquet").exists():
        raise InputError(f"{study} has no results.parquet: `balearn report {study}` writes it")
    given, ran = read_yaml(files[name]), read_json(study / "study.json")
    if differences := list(_differences(given, ran)):
        raise InputError(f"{study} is not the experiment {name}: {'; '.join(differences)}")
    table, about = read_table(study / "results.parquet")
    if not len(table):
        raise InputError(f"no cell of {study} has finished")
    kept = {"study": json.dumps(given), "versions": about["versions"], "hardware": ran["hardware"]}
    kept["fingerprints"] = {info["name"]: info["fingerprint"] for info in ran["datasets"]}
    kept["test_sizes"] = {info["name"]: info["test_size"] for info in ran["datasets"]}
    made_by = {"commit": commit, "precision": ran["settings"]["precision"]}
    recorded = Experiment(folder := root / "results/published" / name)
    rounds = table.to_pandas()[COLUMNS].assign(**made_by)
    if recorded.results.exists():
        _check_same_images(recorded, kept["fingerprints"])
        if add:
            rounds, kept = _joined(recorded, rounds, kept)
    folder.mkdir(parents=True, exist_ok=True)
    write_table(recorded.results, rounds.astype(dict.fromkeys(made_by, "category")), kept)
    shutil.copyfile(files[name], folder / "study.yaml")
    (folder / "summary.csv").unlink(missing_ok=True)


def _check_same_images(recorded: Experiment, fingerprints: dict[str, str]) -> None:
    """A dataset may lie anywhere, so only its fingerprint shows that it is the same one."""
    for name, fingerprint in recorded.about["fingerprints"].items():
        if fingerprints.get(name, fingerprint) != fingerprint:
            raise InputError(
                f"the images of {name} are not those that {recorded.folder} was measured on. If "
                "that is meant, delete that folder first"
            )


def _joined(
    recorded: Experiment, rounds: pd.DataFrame, about: dict[str, Any]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The page names one study file and one torch for all of a table's runs."""
    before, now = (
        {"study file": each["study"], "torch": each["versions"]["torch"]}
        for each in (recorded.about, about)
    )
    if changed := [key for key in now if now[key] != before[key]]:
        raise InputError(
            f"cannot add to {recorded.folder}, which has another {' and '.join(changed)}. "
            "Without --add, this study replaces it"
        )
    old = recorded.rounds
    old = old[~old.set_index(KEYS).index.isin(rounds.set_index(KEYS).index)]
    if old.empty:
        return rounds, about
    hardware = sorted({*recorded.about["hardware"], *about["hardware"]})
    return pd.concat([old, rounds]), about | {"hardware": hardware}


def _differences(given: dict[str, Any], ran: dict[str, Any]) -> Iterator[str]:
    wanted = resolve_settings(given, {}).model_dump(mode="json")
    found = resolve_settings(ran["settings"], {}).model_dump(mode="json")
    for settings in (wanted, found):
        settings["datasets"] = [_wherever_it_lies(entry) for entry in settings["datasets"]]
    wanted, found = flatten(wanted), flatten(found)
    free = FREE | RECIPES.keys() - {recipe["base"] for recipe in ran["recipes"].values()}
    for key in sorted(wanted.keys() | found.keys()):
        if key.partition(".")[0] not in free and wanted.get(key) != found.get(key):
            yield f"{key} is {found.get(key)}, not {wanted.get(key)}"


def _wherever_it_lies(entry: str | dict[str, Any]) -> dict[str, Any]:
    """So that `{name: cifar10, base: FOLDER}` may stand for `cifar10`."""
    variant = {"name": Path(entry).stem} if isinstance(entry, str) else entry
    (filled,) = resolve_settings({"datasets": [variant]}, {}).datasets
    return filled.model_dump(exclude={"base"}, exclude_defaults=True)
