"""What the Snakefile asks of the package. Like the Snakefile, it never loads torch."""

import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import balearn
from balearn.base.errors import DamagedFileError, InputError
from balearn.base.hardware import usable_memory_mb, visible_gpus
from balearn.base.storage import read_json
from balearn.settings.defaults import Defaults
from balearn.settings.reading import resolve_settings
from balearn.study.folder import StudyFolder, stamp_of
from balearn.study.plan.jobs import Plan
from balearn.study.plan.naming import output_of
from balearn.study.plan.plan import make_plan
from balearn.study.status import record_cut_off_jobs

PACKAGE = Path(balearn.__file__).parent
# Inside the package in a wheel, and at the top of a checkout.
WORKFLOW = PACKAGE / "pipeline" if (PACKAGE / "pipeline").is_dir() else PACKAGE.parents[1]
# `balearn run` plans and claims the folder itself, and tells Snakemake so by this variable.
PLAN_VARIABLE = "BALEARN_PLAN"


def plan_study(given: Mapping[str, Any], base: Path, folder: StudyFolder) -> Plan:
    from balearn.data.sources import describe

    defaults = Defaults(folder.stored_defaults())
    return make_plan(resolve_settings(given, defaults.settings()), defaults, base, describe)


def anchor_paths(start: Path) -> None:
    """Jobs run in the study folder, where a relative path would mean something else."""
    for name in ("BALEARN_DATA", "BALEARN_CACHE", "PYTHONPATH"):
        if paths := os.environ.get(name):
            anchored = (str(start / Path(path).expanduser()) for path in paths.split(os.pathsep))
            os.environ[name] = os.pathsep.join(anchored)


class Pipeline:
    output = staticmethod(output_of)

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self.workflow, given = workflow, dict(config)
        out = given.pop("out", "results")
        # With --directory, Snakemake is in the study folder already. So may a cluster job be.
        here = StudyFolder(Path.cwd())
        inside = workflow.overwrite_workdir or (
            not workflow.is_main_process and here.plan_file.exists()
        )
        self.folder = here if inside else StudyFolder(Path(out).resolve())
        self.planned = os.environ.get(PLAN_VARIABLE)
        try:
            if not workflow.is_main_process:
                self.plan = self.folder.read_plan()
            elif self.planned:
                self.plan = Plan.model_validate(read_json(Path(self.planned)))
            else:
                anchor_paths(Path(workflow.workdir_init))
                self.plan = plan_study(given, Path(workflow.workdir_init), self.folder)
        except (InputError, DamagedFileError) as error:
            _refuse(error)
        self.threads = self.plan.execution.threads
        self.resources = self.plan.execution.resources
        self.gpus = int(self.plan.execution.device != "cpu")
        if workflow.is_main_process and workflow.nodes is None:  # only a cluster has nodes
            self._share_this_machine()

    @property
    def python(self) -> list[str]:
        """The command that runs a script, with balearn importable."""
        methods = {method.name for method in self.workflow.deployment_settings.deployment_method}
        if "CONDA" not in methods:
            return [sys.executable]
        # The environment brings the libraries, and borrows nothing but this package.
        return ["env", "PYTHONPATH=.snakemake/package", "python"]

    def inputs(self, name: str) -> list[str]:
        """A finished job needs nothing, so making a deleted input again does not redo it."""
        job, root = self.plan.jobs[name], self.folder.root
        finished = (root / job.output).exists()
        return [path for path in job.inputs if not finished or (root / path).exists()]

    def outputs(self) -> list[str]:
        return [job.output for job in self.plan.jobs.values()]

    def stamp(self, stage: str) -> str:
        return stamp_of(stage, self.plan)

    def start(self) -> None:
        self.started = time.time()
        if not self.planned:
            try:
                self.lock = self.folder.claim()
            except InputError as error:
                _refuse(error)
            self.folder.adopt(self.plan)
        if self.python[0] != sys.executable:
            link = self.folder.root / ".snakemake/package/balearn"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(PACKAGE)

    def note_failures(self) -> None:
        record_cut_off_jobs(self.folder, self.plan, self.started, last_said="running")

    def _share_this_machine(self) -> None:
        """Snakemake holds jobs to a resource only once it knows how much there is."""
        memory = usable_memory_mb()
        limits = {"mem_mb": max(memory, *(job.memory_mb for job in self.plan.jobs.values()))}
        if gpus := visible_gpus():
            limits["gpu"] = len(gpus) * self.resources.jobs_per_gpu
        for name, limit in limits.items():
            if name not in self.workflow.global_resources:
                self.workflow.register_resource(name, limit)


def _refuse(error: Exception) -> None:
    # Snakemake would wrap any exception, even SystemExit, in a traceback.
    print(f"error: {error}", file=sys.stderr, flush=True)
    os._exit(2)
