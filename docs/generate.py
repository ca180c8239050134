"""Write the settings page and the JSON schema from the settings model: `make docs`."""

import json
from pathlib import Path

from pydantic import BaseModel

from balearn.settings.schema import Settings

DOCS = Path(__file__).parent
INTRODUCTION = """\
<!-- Written by `make docs` from src/balearn/settings/schema.py. -->

# Settings

A *study* is an experiment that compares methods. You describe it in a YAML file:

```yaml
datasets: [mnist]
models: [mcdo]
functions: [random, margin]
runs: 3
loop: {budget: 200}
```

```sh
balearn run study.yaml
balearn run study.yaml --set 'functions=[random,bald]' --set loop.budget=300
```

Each combination of a dataset, a recipe, a model, a function and a run is one *cell*, so this study
has six. A key that you leave out takes the default below, which is the value of
[the thesis](protocol.md).

- A `--set` value is YAML. Mappings are merged with the file's, and lists are replaced.
- A relative path starts at the study file's folder, or at the current folder for a preset.
- An unknown key, or a study that the data cannot support, is refused before any job starts.
- A study file may be up to 1 MB, and a study may have up to 20,000 cells.
- [settings.schema.json](settings.schema.json) gives an editor the same keys and their limits.

A *preset* is a study that comes with balearn. Give its name in place of a file:

| Preset | Study |
|---|---|
| `demo` | A small study on `digits`, in minutes and with no download |
| `full` | The thesis's whole study, the same as `config.yaml` |
| `mnist-grid` | Its whole grid on MNIST, to 500 labels |
| `mnist-cpu` | Its protocol on MNIST, cut to what two cores can do |
| `mnist-99`, `simplenet` | Its MNIST to 99%, and its CIFAR-10 to 2,400 labels, likewise |
| `batchbald` | BatchBALD's repeated MNIST, likewise |
| `gal2017` | The experiment of Gal, Islam and Ghahramani |
| `frugal` | The [frugal recipe](frugal.md) on MNIST |
| `choice` | What a label is worth if [the Gaussian process](gp.md) chooses it, on CIFAR-10 |

A *variant* is a model, function or recipe with options, under a name of your choice:

```yaml
models:
  - bbb
  - {name: bbb_mix, base: bbb, prior: mixture}
  - {name: heavy, base: mcdo, dropout_1: 0.5}   # a hyperparameter given here is not searched
functions:
  - {name: dense_margin, base: density, score: margin, beta: 2}
  - {name: bald, models: [bbb]}                 # only with these models
recipe:
  - thesis
  - {name: patient, base: thesis, patience: 20} # any key of that recipe's section
```

[Methods](methods.md) lists the names and their options. [Designing a comparison](comparisons.md)
covers scenarios, which are variants of a dataset, and [your own methods](own-methods.md) covers
`module:attribute`.
"""


def section(title: str, model: type[BaseModel], prefix: str = "") -> list[str]:
    lines = [f"\n## {title}\n", "| Key | Default | Meaning |", "|---|---|---|"]
    nested = []
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            kind = type(field.default)
            nested += section(str(kind.__doc__).rstrip(".").partition(". ")[0], kind, f"{name}.")
        else:
            default = json.dumps(field.default).replace('"', "")
            lines.append(
                f"| `{prefix}{name}` | `{default}` | {' '.join(str(field.description).split())} |"
            )
    return lines + nested


def pages() -> dict[Path, str]:
    return {
        DOCS / "settings.md": INTRODUCTION + "\n".join(section("The grid", Settings)) + "\n",
        DOCS / "settings.schema.json": json.dumps(Settings.model_json_schema(), indent=1) + "\n",
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
