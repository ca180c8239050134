"""What the manual of version 0.2.0 documents. That version wrote interface.json itself."""

import inspect
import json
import shlex
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from studies import plan_of, run_here

import balearn
from balearn.cli.main import make_parser
from balearn.settings.reading import flatten, read_study, resolve_settings

FORMAT_1 = Path(__file__).with_name("format-1")
RELEASED = json.loads((FORMAT_1 / "interface.json").read_text())
SHAPES = FORMAT_1 / "frugal/shapes"
COMMANDS = {
    "run": "demo --set runs=2 --set loop.budget=200 --out a --cores 2 --profile slurm --dry-run",
    "status": "results --json",
    "report": "results",
    "suggest": "photos -n 20 --labels a.csv --labels b.csv --out c.csv --set trunk=small",
    "predict": "photos --labels a.csv --labels b.csv --out c.csv --set trunk=small",
}


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_each_command_takes_its_flags(command):
    words = [command, *shlex.split(COMMANDS[command])]
    assert set(RELEASED["flags"][command]) <= set(words)
    assert make_parser().parse_args(words).command == command


@pytest.mark.parametrize(
    "line", ["run demo", "run demo --cores all", "suggest photos", "predict photos --labels a.csv"]
)
def test_what_was_optional_still_is(line):
    assert make_parser().parse_args(line.split()).command == line.split()[0]


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        make_parser().parse_args(["--version"])
    assert capsys.readouterr().out == f"balearn {balearn.__version__}\n"


# The released values did harm on most kinds of image. A folder that began with them keeps them.
NEW_DEFAULTS = {"frugal.augment": "adaptive", "frugal.trusted_share": "adaptive"}
NEW_DEFAULTS["recipe"] = ["auto"]  # which is still thesis for networks on pixels
NEW_DEFAULTS |= {"precision": "auto", "loop.rescore": 0.01}  # for speed
NEW_DEFAULTS |= dict.fromkeys(["thesis.fresh_statistics", "gal2017.fresh_statistics"], "auto")


@pytest.mark.parametrize("given", [{}, RELEASED["settings"]], ids=["omitted", "spelt out"])
def test_each_setting_keeps_its_default(given):
    found = flatten(resolve_settings(given, {}).model_dump(mode="json"))
    expected = RELEASED["settings"] | ({} if given else NEW_DEFAULTS)
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize("preset", RELEASED["presets"])
def test_each_preset_is_a_study(preset):
    assert resolve_settings(read_study(preset)[0], {}).datasets


def variants(kind):
    return [{"name": name} | options for name, options in RELEASED[kind].items()]


def test_each_name_can_be_planned_with_its_options(tmp_path):
    def planned(key, settings):
        return {cell.names[key] for cell in plan_of(tmp_path / "out", settings).cells}

    assert planned("model", {"models": variants("models")}) == set(RELEASED["models"])
    assert planned("function", {"functions": variants("functions")}) == set(RELEASED["functions"])
    assert planned("recipe", {"recipe": RELEASED["recipes"]}) == set(RELEASED["recipes"])
    datasets = {"datasets": RELEASED["datasets"], "data.initial": 20}
    assert planned("dataset", datasets) == set(RELEASED["datasets"])
    trunks = [{"name": name, "base": "thesis", "trunk": name} for name in RELEASED["trunks"]]
    settings = datasets | {"datasets": ["cifar10"], "recipe": trunks}
    assert planned("recipe", settings) == set(RELEASED["trunks"])


@pytest.mark.parametrize("name", RELEASED["calls"])
def test_each_call_keeps_its_parameters_in_order(name):
    found = inspect.signature(getattr(balearn, name)).parameters.values()
    for released, parameter in zip(RELEASED["calls"][name], found, strict=False):
        assert parameter.name == released["name"]
        assert parameter.default == released.get("default", parameter.default)
    assert len(found) >= len(RELEASED["calls"][name])


def test_scores_and_selectors_take_any_models_outputs():
    from balearn.acquisition.batchbald import TooFewSamplesWarning

    probs = np.array([[[1.0, 0.0], [1.0, 0.0]], [[1.0, 0.0], [0.0, 1.0]], [[0.5, 0.5]] * 2])
    np.testing.assert_allclose(balearn.score("bald", probs), [0, np.log(2), 0], atol=1e-9)
    with pytest.warns(TooFewSamplesWarning):
        assert balearn.select("batchbald", 3, probs=probs)[0] == 1
    features = np.array([[1.0], [9.0], [2.0]])
    assert balearn.select("coreset", 1, features=features, labelled_features=[[0.0]]) == [1]
    assert len(balearn.select("density", 2, probs, features, score="margin", beta=2)) == 2
    with pytest.raises(balearn.InputError):
        balearn.score("bald", probs - 1)


def test_a_noisy_layer_needs_only_draw():
    class Scaled(balearn.NoisyLayer):
        def draw(self, samples, generator):
            return self.strength * self.weight.expand(samples, *self.weight.shape)

    linear, x = torch.nn.Linear(3, 2, bias=False), torch.ones(1, 3)
    layer = Scaled(linear, 0.5)
    torch.testing.assert_close(layer.noisy(x), linear(x) / 2)
    assert layer.kl() == 0


def test_suggest_and_predict_keep_their_fields_and_columns():
    quick = {"frugal": {"effort": 1}, "device": "cpu"}
    batch = balearn.suggest(SHAPES, n=9, **quick).table
    assert {"path", "label", "guess", "confidence"} <= set(batch)
    batch["label"] = [Path(path).parent.name for path in batch.path]
    results = {
        "suggest": balearn.suggest(SHAPES, batch, n=2, **quick),
        "predict": balearn.predict(SHAPES, batch, **quick),
    }
    for call, fields in RELEASED["fields"].items():
        assert [field for field in fields if not hasattr(results[call], field)] == []
        assert sum(results[call].counts.values()) == 9
    found = results["predict"]
    assert {"path", "label", "confidence", "epistemic", "aleatoric"} <= set(found.table)
    assert {"path", "label", "guess", "probability", "place"} <= set(found.doubts)


def test_result_files_keep_their_columns(tmp_path):
    run_here(tmp_path / "out", {"loop.budget": 20})
    for name, columns in RELEASED["columns"].items():
        schema = pq.read_schema(tmp_path / f"out/{name}.parquet")
        assert {column: str(schema.field(column).type) for column in columns} == columns
        assert {"format", "settings", "versions"} <= set(json.loads(schema.metadata[b"balearn"]))


def test_a_prepared_dataset_names_its_files():
    (prepared,) = (FORMAT_1 / "frugal/work/data").iterdir()
    paths = balearn.load_prepared(prepared).train_paths
    assert paths and list(paths) == sorted(paths)
    assert all((SHAPES / path).is_file() for path in paths)
