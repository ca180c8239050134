"""Study folders that released versions wrote. Never write one again: add one for a new format."""

import shutil

import pandas as pd
import pytest
from studies import BALEARN, ROOT, call, jobs_that_ran, results, status

RELEASED = sorted((ROOT / "tests/released").glob("format-*/*/"))


@pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.name)
def test_it_opens_whole_and_goes_on(released, tmp_path):
    out = shutil.copytree(released, tmp_path / "out")
    assert status(out)["counts"] == {"done": 2, "running": 0, "failed": 0, "waiting": 0}
    call([*BALEARN, "report", str(out)])
    again = [*BALEARN, "run", str(out / "study.yaml"), "--out", str(out)]

    call(again)
    assert list(jobs_that_ran(out)) == ["prepare digits"]  # the images are not kept with it
    for name in ("results", "acquired", "trials"):
        stored = results(released, name)
        pd.testing.assert_frame_equal(results(out, name)[list(stored)], stored, check_exact=True)

    call([*again, "--set", "loop.budget=23"])
    assert list(jobs_that_ran(out).values()) == [[3], [3]]
    stored, continued = results(released), results(out).query("round < 3").reset_index(drop=True)
    pd.testing.assert_frame_equal(continued[list(stored)], stored, check_exact=True)
