import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from studies import SEARCH, plan_of, run_here

from balearn.base import hardware as environment
from balearn.base.errors import InputError
from balearn.data.datasets.splits import balanced_split
from balearn.report.folder import Study
from balearn.settings import methods
from balearn.settings.records import Subset
from balearn.settings.schema import Settings
from balearn.study.folder import StudyFolder
from balearn.study.plan.file_names import key_of
from balearn.study.plan.grid import plan_study
from balearn.study.plan.jobs import nearest_size
from balearn.study.plan.splits import search_validation_size

GRID = {"models": ["classical", "mcdo", "bbb"], "functions": ["random", "margin"]}
SEARCHES = {"search mcdo", "search bbb"}
CELLS = {f"{model} {function}" for model in GRID["models"] for function in GRID["functions"]}


def new_jobs(before, after):
    return {
        f"search {entry.names['model']}"
        if "size" in entry.names
        else "{model} {function}".format(**entry.names)
        for entry in after.searches + after.cells
        if key_of(entry.job) not in map(key_of, before.jobs)
    }


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"seed": 1}, SEARCHES | CELLS),
        ({"thesis.patience": 2}, SEARCHES | CELLS),
        ({"loop.batch": 5}, CELLS),
        ({"thesis.retrain_growth": 0.5, "thesis.warm_epochs": 9}, CELLS),
        ({"loop.scoring": "exact"}, {"mcdo margin", "bbb margin"}),
        ({"data.test_size": 50}, CELLS),
        ({"loop.candidates": 50}, {cell for cell in CELLS if "margin" in cell}),
        ({"search.sizes": [30, 800]}, SEARCHES),  # no round is near 800
        (
            {"models": ["classical", "mcdo", {"name": "bbb", "prior": "mixture"}]},
            {"search bbb", "bbb random", "bbb margin"},
        ),
        ({"models": [{"name": "renamed", "base": "bbb", "prior": "gaussian"}]}, set()),
        ({"gal2017.patience": 2, "report.thresholds": [0.5], "timing.batches": 3}, set()),
        ({"resources": {"minutes": 5, "partition": "gpu"}, "device": "auto"}, set()),
    ],
)
def test_a_changed_setting_renames_only_the_jobs_it_affects(tmp_path, changes, expected):
    before = plan_of(tmp_path, SEARCH, GRID)
    assert new_jobs(before, plan_of(tmp_path, SEARCH, GRID, changes)) == expected


def test_a_study_keeps_the_defaults_it_began_with(tmp_path, monkeypatch):
    StudyFolder(tmp_path / "old").adopt(before := plan_of(tmp_path / "old"))
    dump = Settings.model_dump

    def later_defaults(self, **options):
        values = dump(self, **options)
        return values | {"seed": 7} if self == Settings() else values

    monkeypatch.setattr(Settings, "model_dump", later_defaults)
    monkeypatch.setitem(methods.MODELS["mcdo"].space, "dropout_1", methods.Range("uniform", 0.4))
    assert plan_of(tmp_path / "old").jobs == before.jobs
    fresh = plan_of(tmp_path / "new")
    setup = fresh.jobs[fresh.cells[0].job].setup
    assert (setup.subset.seed, setup.hyperparameters["dropout_1"]) == (7, 0.4)


def test_a_pair_that_makes_no_sense_is_left_out_with_a_notice(tmp_path):
    functions = ["margin", "vote_entropy", {"name": "density", "score": "bald"}]
    plan = plan_of(tmp_path, {"models": ["classical", "ensemble"], "functions": functions})
    assert len(plan.cells) == 4
    assert [notice.split(" is left out")[0] for notice in plan.description["notices"]] == [
        "classical with vote_entropy",
        "classical with density",
    ]


def test_searches_that_no_round_reaches_get_a_notice(tmp_path):
    assert not plan_of(tmp_path, SEARCH, {"search.sizes": [30, 50]}).description["notices"]
    (notice,) = plan_of(tmp_path, SEARCH, {"search.sizes": [30, 200, 400]}).description["notices"]
    assert "searches at [200, 400]" in notice


NO_DROPOUT = {"name": "plain", "base": "classical", "dropout_1": 0}


@pytest.mark.parametrize(
    ("models", "searched"),
    [
        (["ensemble"], ["ensemble"]),
        ([NO_DROPOUT, "ensemble"], ["plain", "ensemble"]),
        ([NO_DROPOUT, NO_DROPOUT | {"name": "twin"}, "classical"], ["plain", "classical"]),
        (["classical", {"name": "mcdo", "dropout_1": 0.3}], ["classical", "mcdo"]),
        (["classical", "mcdo"], ["mcdo"]),
    ],
)
def test_each_search_is_reported_under_a_model_that_uses_it(tmp_path, models, searched):
    search = {"search": {"trials": 1, "random_trials": 1, "sizes": [20]}, "loop": {"budget": 20}}
    run_here(tmp_path / "out", search, {"models": models})
    found = Study(tmp_path / "out").searches
    assert [(search.model, len(search.trials[20])) for search in found] == [
        (name, 1) for name in searched
    ]


def test_another_recipe_is_a_departure_from_the_thesis(tmp_path):
    assert "recipe" not in plan_of(tmp_path).description["departures"]
    departures = plan_of(tmp_path, {"recipe": "frugal"}).description["departures"]
    assert departures["recipe"] == {"ours": ["frugal"], "thesis": ["thesis"]}


def test_encoding_more_than_the_pool_gets_a_notice(tmp_path):
    plan = plan_of(tmp_path, {"recipe": ["frugal", "thesis"], "trunk": "some/model"})
    (notice,) = plan.description["notices"]
    assert notice.startswith("thesis draws") and "data.pool_size" in notice


@pytest.mark.parametrize(
    ("trunk", "cause"), [("my/models/vti", "holds no config.json"), ("vit", "Hugging Face name")]
)
def test_a_wrong_trunk_says_what_was_looked_for(tmp_path, trunk, cause):
    with pytest.raises(InputError, match=cause):
        plan_of(tmp_path, {"trunk": trunk})


def test_damaged_defaults_are_taken_from_the_plan(tmp_path):
    StudyFolder(tmp_path).adopt(before := plan_of(tmp_path))
    (tmp_path / "work/defaults.json").write_text("{")
    assert plan_of(tmp_path).jobs == before.jobs


def test_a_containers_limits_count(tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "_CONTAINER", tmp_path)
    unlimited = environment.usable_cores(), environment.usable_memory_mb()
    for cpu, memory, expected in [("max", "max", unlimited), (50_000, 2**27, (1, 128))]:
        (tmp_path / "cpu.max").write_text(f"{cpu} 100000\n")
        (tmp_path / "memory.max").write_text(f"{memory}\n")
        assert (environment.usable_cores(), environment.usable_memory_mb()) == expected


@pytest.mark.parametrize(
    ("n_train", "size"), [(20, 50), (70, 50), (71, 100), (141, 100), (142, 200)]
)
def test_the_nearest_size_is_by_ratio(n_train, size):
    assert nearest_size(n_train, [50, 100, 200]) == size


def test_a_search_validates_on_a_quarter_and_at_least_a_hundred():
    assert [search_validation_size(size, 250) for size in (50, 400, 800)] == [100, 100, 200]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(2, 6), st.integers(1, 5), st.integers(1, 5), st.integers(0, 9))
def test_splits_are_balanced_and_disjoint(classes, train, validation, seed):
    labels = np.random.default_rng(seed).permutation(np.repeat(np.arange(7), np.arange(10, 80, 10)))
    subset = Subset(classes=range(classes), pool_size=None, test_size=None, seed=seed)
    split = balanced_split(labels, subset, train * classes, validation * classes, 0)
    assert np.bincount(labels[split.train]).tolist() == [train] * classes
    assert np.bincount(labels[split.validation]).tolist() == [validation] * classes
    everything = np.concatenate([split.train, split.validation, split.pool])
    assert sorted(everything) == np.flatnonzero(labels < classes).tolist()


@pytest.mark.parametrize(("precision", "screens"), [("auto", True), ("float32", False)])
def test_classical_is_redone_for_exact_scoring_only_where_it_screened(tmp_path, precision, screens):
    study = {"datasets": ["mnist"], "models": ["classical"], "functions": ["margin"], "runs": 1}
    before, after = (
        plan_study(
            study | {"precision": precision, "loop.scoring": way}, tmp_path, StudyFolder(tmp_path)
        )
        for way in ("auto", "exact")
    )
    assert new_jobs(before, after) == ({"classical margin"} if screens else set())
