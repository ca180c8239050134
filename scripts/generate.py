"""Write the settings page and the JSON schema from the settings model: `make docs`.

python scripts/generate.py [FOLDER]    writes them to FOLDER, and not to docs/
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from balearn.settings.fields import Section

# Only this program needs the fields' docstrings, and finding them would slow every command.
Section.model_config["use_attribute_docstrings"] = True

from balearn.settings.recipes import RecipeSection  # noqa: E402
from balearn.settings.schema import Settings  # noqa: E402

INTRODUCTION = """\
<!-- Written by `make docs` from src/balearn/settings/. -->

# Settings

A study is a YAML file or a preset. On images, the defaults are
[the thesis's](results.md#published-studies).

```yaml
datasets: [mnist]
models:
  - bbb
  - {name: heavy, base: mcdo, dropout_1: 0.5}   # a given hyperparameter is not searched
functions:
  - random
  - {name: bald, models: [bbb]}                 # only with these models
recipe: {name: patient, base: thesis, patience: 20}
loop: {budget: 200}
```

```sh
balearn run study.yaml --set 'functions=[random,bald]' --set loop.budget=300
```

- A *variant*, such as `heavy`, names a [model, function](methods.md) or [recipe](training.md) with
  options. A dataset's is a [scenario](comparing.md#scenarios). `module:attribute` names
  [your own](own-methods.md).
- A `--set` value is YAML. Mappings merge, and lists replace.
  `--set functions+=badge` adds to a list.
- Relative paths start at the file's folder, or at the current one for a preset.
- An unknown key, or a study that the data cannot support, is refused before any job starts.
- A file is UTF-8 or UTF-16, up to 1 MB. A study has up to 20,000 cells.
- [settings.schema.json](settings.schema.json) has each key's limits.

| Preset | Study |
|---|---|
| `demo` | The thesis's grid on `digits`, with half of them rare, in minutes and with no download |
| `benchmark` | [Every function](comparing.md#the-benchmark) on frozen features |
| `full` | The whole thesis, as in `config.yaml` |
| `mnist-grid` | [Its MNIST grid](thesis.md), to 500 labels |
| `mnist-cpu`, `mnist-99`, `simplenet` | For two cores: its MNIST protocol, MNIST to 99%, and \
CIFAR-10 to 2,400 labels |
| `batchbald` | BatchBALD's repeated MNIST, for two cores |
| `gal2017` | Gal, Islam and Ghahramani's experiment |
| `frugal` | The [frugal recipe](training.md#the-frugal-recipe) on MNIST |
| `choice` | [The Gaussian process](training.md#the-gaussian-process) choosing on CIFAR-10 |
"""


def rows() -> dict[str, list[str]]:
    """By heading. Sections that inherit a setting share its row."""
    sections = {"": Settings} | {
        f"{name}.": type(field.default)
        for name, field in Settings.model_fields.items()
        if isinstance(field.default, Section)
    }
    keys = defaultdict(list)
    for prefix, section in sections.items():
        recipe = issubclass(section, RecipeSection)
        heading = "Recipes" if recipe else prefix.rstrip(".").capitalize() or "Study"
        for name, field in section.model_fields.items():
            if not isinstance(field.default, Section):
                owner = next(c for c in section.__mro__ if name in c.__annotations__)
                default = json.dumps(field.default).replace('"', "")
                meaning = " ".join(field.description.split())
                keys[heading, owner, name, default, meaning].append(f"`{prefix}{name}`")
    found = defaultdict(list)
    for (heading, _, _, default, meaning), names in keys.items():
        found[heading].append(f"| {', '.join(names)} | `{default}` | {meaning} |\n")
    return found


def page() -> str:
    header = "| Key | Default | Meaning |\n|---|---|---|\n"
    tables = (f"\n## {heading}\n\n{header}{''.join(lines)}" for heading, lines in rows().items())
    return INTRODUCTION + "".join(tables)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs"
    (folder / "settings.md").write_text(page(), encoding="utf-8")
    schema = json.dumps(Settings.model_json_schema(), indent=1)
    (folder / "settings.schema.json").write_text(f"{schema}\n")
