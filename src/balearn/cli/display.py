"""A study's status, in words."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from balearn.study.status import JobStatus, StudyStatus

_UNITS = {"cell": "round", "search": "trial"}
_PLURALS = {"search": "searches", "cell": "cells"}
_LOG_EVERY_SECONDS = 15
_BAR = 20


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"


def headline(status: StudyStatus) -> str:
    parts = []
    for kind, plural in _PLURALS.items():
        counts = status.counts(kind)
        if total := sum(counts.values()):
            parts.append(f"{plural} {counts['done']}/{total} done")
    if failed := status.in_state("failed"):
        parts.append(f"{len(failed)} failed")
    if status.seconds_left:
        parts.append(f"about {duration(status.seconds_left)} left")
    elif not status.in_state("waiting") and not status.in_state("running") and status.live:
        parts.append("writing the report")
    return ", ".join(parts)


def position(job: JobStatus) -> str:
    if job.steps == 1 and job.kind != "cell":
        return job.title
    text = f"{job.title}: {_UNITS.get(job.kind, 'step')} {job.steps_done}/{job.steps}"
    if job.kind == "features":
        filled = _BAR * job.steps_done // job.steps
        text = f"{job.title}: [{'#' * filled:<{_BAR}}] {job.steps_done / job.steps:.0%}"
    if job.seconds_per_step:
        text += f", {duration(job.seconds_per_step * (job.steps - job.steps_done))} left"
    return text


def failure(job: JobStatus, root: Path) -> str:
    return f"failed: {job.title}\n  cause: {job.cause}\n  log: {root / job.log}"


def _lines(status: StudyStatus, most: int) -> str:
    running = [f"  {position(job)}" for job in status.in_state("running")]
    if len(running) > most:
        running[most:] = [f"  and {len(running) - most} more"]
    return "\n".join([headline(status), *running])


@contextmanager
def following() -> Iterator[Callable[[StudyStatus], None]]:
    """Yields what shows a status: in place on a terminal, and now and then in a log."""
    if sys.stdout.isatty():
        from rich.live import Live
        from rich.text import Text

        with Live(transient=True, auto_refresh=False) as live:
            most = max(3, live.console.height - 4)
            yield lambda status: live.update(Text(_lines(status, most)), refresh=True)
        return
    started, shown_at, shown = time.monotonic(), -float("inf"), ""

    def show(status: StudyStatus) -> None:
        nonlocal shown_at, shown
        now = time.monotonic()
        # Ever more rarely, so that a run of days does not fill its log.
        pause = min(max(_LOG_EVERY_SECONDS, (now - started) / 20), 600)
        if now - shown_at >= pause and (text := _lines(status, 20)) != shown:
            print(text, flush=True)
            shown_at, shown = now, text

    yield show
