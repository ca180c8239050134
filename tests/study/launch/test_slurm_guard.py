import pytest

from balearn.study.launch.slurm_guard import (
    LONGEST_DOUBT,
    LONGEST_SILENCE,
    SlurmSilentError,
    StateMender,
)


def states(*answers, pause):
    """What the plugin is told about job 7, for each of Slurm's answers."""
    mender = StateMender(clock=iter(range(0, 10**6, pause)).__next__)
    return [mender.mend(answer, ["7"])["7"] for answer in answers]


def test_who_cancelled_a_job_makes_no_difference():
    assert states({"7": "CANCELLED by 1000"}, pause=1) == ["CANCELLED"]


def test_a_preempted_job_has_a_while_to_be_requeued():
    preempted, pause = {"7": "PREEMPTED"}, LONGEST_DOUBT + 1
    assert states(preempted, preempted, pause=pause) == ["PENDING", "CANCELLED"]
    assert states(preempted, {"7": "RUNNING"}, preempted, pause=pause)[1:] == ["RUNNING", "PENDING"]


def test_a_job_that_slurm_has_forgotten_is_judged_by_its_outputs():
    assert states({}, {}, {}, pause=LONGEST_DOUBT) == ["PENDING", "PENDING", "UNKNOWN"]


def test_silence_keeps_the_jobs_and_in_the_end_stops_the_run():
    pause = LONGEST_SILENCE
    assert set(states(None, None, {"7": "RUNNING"}, None, None, pause=pause)) == {"RUNNING"}
    with pytest.raises(SlurmSilentError, match="run the study again"):
        states(None, None, None, pause=pause)
