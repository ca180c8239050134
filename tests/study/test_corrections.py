import pytest
from studies import plan_of

from balearn.study.corrections import outdated


@pytest.mark.parametrize(
    ("changes", "faults"),
    [
        ({"models": ["vgdo"]}, []),
        ({"models": [{"name": "vgdo", "alpha_per": "layer"}]}, ["KL term"]),
        ({"thesis.warm_epochs": 5}, ["past thesis.max_epochs"]),
        ({"recipe": "gal2017", "trunk": "own_methods:Net"}, ["batch norm", "dropout"]),
    ],
)
def test_rounds_that_a_mended_fault_touched_are_named(tmp_path, changes, faults):
    plan = plan_of(tmp_path, changes)
    setup = plan.jobs[plan.cells[0].job].setup
    notices = list(outdated(setup, ["0.1.0", "0.2.0"]))
    assert all(fault in notice for fault, notice in zip(faults, notices, strict=True))
    assert not list(outdated(setup, ["0.2.0"]))
