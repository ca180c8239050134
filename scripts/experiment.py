"""What results/published/ keeps of one experiment."""

import csv
import hashlib
import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from claims import Claim, Figure

from balearn.base.errors import InputError
from balearn.base.storage import read_table, write_json
from balearn.report.curves import Runs
from balearn.report.folder import Study, split_into_curves
from balearn.settings.functions import FUNCTIONS
from balearn.settings.methods import MODELS
from balearn.settings.reading import resolve_settings
from balearn.settings.yaml_text import read_yaml


@dataclass(frozen=True)
class Experiment:
    """A folder of results/published/, which may not exist yet."""

    folder: Path

    @property
    def results(self) -> Path:
        return self.folder / "results.parquet"

    @cached_property
    def about(self) -> dict[str, Any]:
        return read_table(self.results)[1]

    @cached_property
    def curves(self) -> dict[tuple[str, ...], Runs]:
        """By dataset, recipe, model and function."""
        if not self.results.exists():
            return {}
        if self.about["study"] != json.dumps(read_yaml(self.folder / "study.yaml")):
            raise InputError(f"{self.results} is not from the study.yaml beside it")
        return split_into_curves(self.rounds)

    @cached_property
    def rounds(self) -> pd.DataFrame:
        return read_table(self.results)[0].to_pandas()

    @cached_property
    def study(self) -> Study:
        """Enough of one for the report to draw from the rounds, if it has a single recipe."""
        settings = resolve_settings(json.loads(self.about["study"]), {}).model_dump(mode="json")
        datasets, (recipe,), models, functions = map(dict.fromkeys, zip(*self.curves, strict=True))
        sizes = self.about["test_sizes"]
        record = {
            "settings": settings,
            "datasets": [{"name": n, "thresholds": [], "test_size": sizes[n]} for n in datasets],
            "protocols": [{"dataset": name, "recipe": recipe} for name in datasets],
            "recipes": {recipe: {"base": recipe}},
            "models": {n: {"base": n, "bayesian": True} for n in _in_order(models, MODELS)},
            "functions": {n: {"base": n} for n in _in_order(functions, FUNCTIONS)},
            "cells": [{"model": model, "function": name} for *_, model, name in self.curves],
        }
        with TemporaryDirectory() as folder:
            write_json(Path(folder, "study.json"), record)
            shutil.copy(self.results, folder)
            study = Study(Path(folder))
            assert study.grids  # read while the folder is there
        return study

    @property
    def cells(self) -> dict[tuple[str, str, str], Runs]:
        return {(dataset, *pair): runs for (dataset, _, *pair), runs in self.curves.items()}

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.results.read_bytes()).hexdigest()

    def figure(self, claim: Claim) -> Figure | None:
        """From its rounds, or from summary.csv if those were not kept."""
        if self.results.exists() or not (summary := self.folder / "summary.csv").exists():
            return claim.measure(self.cells)
        for row in csv.DictReader(summary.read_text().splitlines()):
            if row["claim"] == claim.text:
                interval = (float(row["low"]), float(row["high"])) if row["low"] else None
                return Figure(float(row["mean"]), interval, int(row["runs"]))
        return None


def _in_order(names: Iterable[str], known: Iterable[str]) -> list[str]:
    return sorted(names, key=[*known, *names].index)
