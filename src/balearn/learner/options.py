"""The study settings that apply to `suggest` and `predict`, with defaults that suit them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from balearn.base import plugins
from balearn.base.errors import InputError
from balearn.base.hardware import usable_cores
from balearn.settings.defaults import Defaults
from balearn.settings.methods import RECIPES, find_model
from balearn.settings.reading import flatten, merge, resolve_settings
from balearn.settings.resolver import Choice, MethodResolver, ignores_kl_schedule
from balearn.settings.schema import Settings

APPLICABLE = (
    *("models", "functions", "trunk", "seed", "threads", "device", "precision", "frugal"),
    *("data.image_size", "loop.samples", "loop.scoring", "loop.rescore"),
)


@dataclass(frozen=True)
class Options:
    settings: Settings
    resolver: MethodResolver
    model: Choice
    function: Choice
    recipe: Choice
    threads_given: bool  # otherwise a program keeps the threads that it has

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        given, defaults = merge({}, given), Defaults()
        ours = {"models": ["mcdo"], "functions": ["margin"], "threads": usable_cores()}
        settings = resolve_settings(given, defaults.settings() | ours)
        for key in flatten(given):
            if key not in APPLICABLE and key.partition(".")[0] not in APPLICABLE:
                if key == "recipe" and settings.recipe == ["frugal"]:
                    continue
                raise InputError(f"{key} is for a study. These apply here: {', '.join(APPLICABLE)}")
        if len(settings.models) > 1 or len(settings.functions) > 1:
            raise InputError("give one model and one function; a study compares several")
        resolver = MethodResolver(settings, defaults, Path.cwd())
        model, function = (
            resolver.model(settings.models[0]),
            resolver.function(settings.functions[0]),
        )
        made = cls(
            settings, resolver, model, function, resolver.recipe("frugal"), "threads" in given
        )
        if ignores_kl_schedule(made.recipe.method, model.method):
            raise InputError("kl_schedule is for a recipe with epochs, and this one has none")
        if any(map(plugins.is_target, [model.method.base, function.method.base, made.trunk or ""])):
            plugins.search_in(Path.cwd())
        return made

    @property
    def trunk(self) -> str | None:
        return self.recipe.method.options["trunk"] or self.settings.trunk

    @property
    def hyperparameters(self) -> dict[str, float]:
        space, preferred = (
            find_model(self.model.method.base).space,
            RECIPES["frugal"].hyperparameters,
        )
        return {name: preferred.get(name, r.default) for name, r in space.items()} | dict(
            self.model.fixed
        )
