"""Turning the names in a study into methods with every option checked and filled in."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from balearn.base import plugins
from balearn.base.errors import InputError, unknown_name
from balearn.base.fingerprints import fingerprint
from balearn.settings.defaults import Defaults
from balearn.settings.functions import resolve_function
from balearn.settings.methods import MODELS, RECIPES, TRUNKS, find_model
from balearn.settings.reading import validate
from balearn.settings.records import Method
from balearn.settings.schema import Settings, Variant, split_variant


@dataclass(frozen=True)
class Choice:
    name: str
    method: Method
    identity: Any  # what tells its results from another's; never the name
    fixed: Mapping[str, int | float] = field(default_factory=dict)  # hyperparameters not searched
    models: Sequence[str] | None = None  # a function may be kept to some of the study's models


@dataclass(frozen=True)
class TrunkChoice:
    name: str
    identity: Any
    pretrained: bool = False


def check_distinct(kind: str, names: Sequence[str]) -> None:
    for position, name in enumerate(names):
        if name in names[:position]:
            raise InputError(f"two {kind} are called {name!r}; each needs a name of its own")


def is_bayesian(model: Method) -> bool:
    return find_model(model.base).sampled or "members" in model.options


def ignores_kl_schedule(recipe: Method, model: Method) -> bool:
    """That schedule runs over an epoch's batches, and the frugal recipe has no epochs."""
    return recipe.base == "frugal" and model.options.get("kl_schedule") == "geometric"


@dataclass(frozen=True)
class MethodResolver:
    settings: Settings
    defaults: Defaults
    folder: Path  # where a user's modules and relative paths are

    def model(self, entry: str | Variant) -> Choice:
        name, base, given = split_variant(entry)
        if base not in MODELS and not plugins.is_target(base):
            raise InputError(unknown_name("model", base, MODELS))
        model = find_model(base)
        fixed = {
            key: _hyperparameter(name, key, given.pop(key)) for key in model.space & given.keys()
        }
        known = model.options
        pinned = self.defaults.pin(f"model {base}", known().model_dump() if known else {})
        options = pinned | given
        if known:
            if unknown := sorted(given.keys() - known.model_fields):
                message = unknown_name("option", unknown[0], [*known.model_fields, *model.space])
                raise InputError(f"model {name}: {message}")
            options = validate(known, options, f"model {name}: ").model_dump()
        return self._choice(name, f"model {base}", Method(base=base, options=options), fixed)

    def function(self, entry: str | Variant) -> Choice:
        name, base, given = split_variant(entry)
        models = self._models(name, given.pop("models")) if "models" in given else None
        pinned = self.defaults.pin(f"function {base}", resolve_function(base, {}).options)
        # Validated here, and resolved again by the job.
        options = pinned | given | dict(resolve_function(base, pinned | given).options)
        choice = self._choice(name, f"function {base}", Method(base=base, options=options))
        return replace(choice, models=models)

    def _models(self, function: str, listed: Any) -> list[str]:
        names = [str(name) for name in (listed if isinstance(listed, list) else [listed])]
        known = [*MODELS, *(split_variant(entry)[0] for entry in self.settings.models)]
        for name in names:
            if name not in known:
                raise InputError(f"function {function}: {unknown_name('model', name, known)}")
        return names

    def recipe(self, entry: str | Variant) -> Choice:
        name, base, given = split_variant(entry)
        if base not in RECIPES:
            raise InputError(unknown_name("recipe", base, RECIPES))
        section = self.settings.recipe_section(base)
        values = section.model_dump() | given
        options = validate(type(section), values, f"recipe {name}: ").model_dump(mode="json")
        if options.get("min_epochs", 0) > options.get("max_epochs", math.inf):
            raise InputError(f"recipe {name}: min_epochs is above max_epochs")
        changed = self.defaults.departures(base, options)
        changed.pop("trunk", None)  # the trunk has an identity of its own
        return Choice(name, Method(base=base, options=options), [base, changed])

    def trunk(self, name: str) -> TrunkChoice:
        if name in TRUNKS:
            return TrunkChoice(name, name)
        if plugins.is_target(name):
            return TrunkChoice(name, [name, fingerprint(name, self.folder)])
        local = self.folder / Path(name).expanduser()
        if (local / "config.json").is_file():
            return TrunkChoice(str(local.resolve()), _model_fingerprint(local), pretrained=True)
        if local.is_dir() or name.startswith((".", "/", "~")) or name.count("/") > 1:
            raise InputError(f"trunk {name}: {local} holds no config.json of a pretrained model")
        if name.count("/") == 1:
            return TrunkChoice(name, name, pretrained=True)
        raise InputError(
            f"{unknown_name('trunk', name, TRUNKS)}\n"
            "A pretrained trunk is a Hugging Face name (owner/model) or a saved model's folder."
        )

    def _choice(
        self, name: str, topic: str, method: Method, fixed: Mapping[str, int | float] | None = None
    ) -> Choice:
        named = [method.base, *(v for v in method.options.values() if isinstance(v, str))]
        sources = [fingerprint(n, self.folder) for n in named if plugins.is_target(n)]
        identity = [method.base, self.defaults.departures(topic, method.options), fixed, sources]
        return Choice(name, method, identity, fixed or {})


def _hyperparameter(model: str, key: str, value: Any) -> int | float:
    if key == "batch_size":
        valid, wanted = type(value) is int and value >= 2, "a whole number from 2 up"
    elif type(value) not in (int, float):
        valid, wanted = False, "a number"
    elif key.startswith("dropout"):
        valid, wanted = 0 <= value < 1, "at least 0 and below 1"
    elif key == "kl_weight":
        valid, wanted = 0 <= value < math.inf, "at least 0"
    else:
        valid, wanted = 0 < value < math.inf, "above 0"
    if not valid:
        raise InputError(f"model {model}: {key} should be {wanted} (got {value!r})")
    return value if key == "batch_size" else float(value)


def _model_fingerprint(folder: Path) -> str:
    content = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in (".json", ".safetensors"):
            with path.open("rb") as file:
                content.update(hashlib.file_digest(file, "sha256").digest())
    return content.hexdigest()[:12]
