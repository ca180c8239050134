"""Naming jobs by what they compute, so that equal work is found again and never repeated."""

import math
import re
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from balearn.study import jobs
from balearn.study.choices import Choice, Chooser
from balearn.study.functions import resolve_function
from balearn.study.methods import RECIPES, find_model
from balearn.study.protocol import Protocol
from balearn.study.schedule import nearest_size, round_sizes
from balearn.study.seeds import digest

J = TypeVar("J", bound=jobs.BaseJob)
_FILES = {
    "download": "work/data/{}.safetensors",
    "fetch": "work/trunks/{}.json",
    "features": "work/features/{}.safetensors",
    "search": "work/searches/{}.parquet",
    "cell": "work/cells/{}.parquet",
    "timing": "work/timing/{}.parquet",
}
# These rule how one round follows another, which a search or a timing never does.
_BETWEEN_ROUNDS = {"warm_epochs", "retrain_growth", "retune_growth"}


def output_of(kind: str, job: str) -> str:
    return _FILES[kind].format(job)


class JobMaker:
    """Makes the jobs of one protocol, and adds them to `made`."""

    def __init__(self, chooser: Chooser, protocol: Protocol, made: dict[str, Any]) -> None:
        self.chooser, self.protocol, self.made = chooser, protocol, made
        self.settings, self.defaults = chooser.settings, chooser.defaults
        dataset = protocol.dataset
        self.data_identity = [dataset.fingerprint, dataset.shape]
        # A user's names stay out of file names and commands.
        self.slug = dataset.name if dataset.source == dataset.name else "own"
        self.prepared = self._add(
            jobs.DataJob,
            ["data"],
            self.data_identity,
            title=f"prepare {dataset.name}",
            dataset=dataset,
        ).output
        self.features = self._features() if protocol.trunk.pretrained else None

    def searches(self, model: Choice) -> tuple[Choice, dict[int, jobs.SearchJob]]:
        """The model whose search this one uses, and that search at each size."""
        if borrowed := find_model(model.method.base).searched_as:
            lender = self.chooser.model(borrowed)
            identity = [*lender.identity[:2], model.fixed, *lender.identity[3:]]
            others = map(self.chooser.model, self.settings.models)
            taken = any(m.name == lender.name and m.identity != identity for m in others)
            name = model.name if model.fixed or taken else lender.name
            model = replace(lender, name=name, identity=identity, fixed=model.fixed)
        searched = [key for key in find_model(model.method.base).space if key not in model.fixed]
        setup, identity = self._setup(model, _BETWEEN_ROUNDS)
        search = self.settings.search
        return model, {
            size: self._add(
                jobs.SearchJob,
                ["search", model.method.base, size],
                [identity, size, validation, search.random_trials],
                extent=search.trials,
                title=f"search {self.protocol.dataset.name} {model.name} at {size}",
                steps=search.trials,
                setup=setup,
                size=size,
                validation=validation,
                searched=searched,
                random_trials=search.random_trials,
            )
            for size, validation in (self.protocol.search_sizes.items() if searched else [])
        }

    def cell(
        self, model: Choice, function: Choice, run: int, searches: Mapping[int, jobs.SearchJob]
    ) -> jobs.CellJob:
        protocol, loop = self.protocol, self.settings.loop
        setup, identity = self._setup(model)
        sizes = round_sizes(protocol.initial, loop.batch, loop.budget)
        used = {nearest_size(size, searches) for size in sizes} if searches else set()
        outputs = {size: searches[size].output for size in sorted(used)}
        ignored = {"budget", "samples"}
        resolved = resolve_function(function.method.base, function.method.options)
        if not resolved.needs:
            ignored.add("candidates")
        if resolved.kind != "score" or loop.stream or not find_model(model.method.base).sampled:
            ignored |= {"scoring", "rescore"}  # nothing is screened
        looping = self.defaults.departures("loop", loop.model_dump(exclude=ignored))
        splits = [protocol.initial, protocol.validation, setup.subset.pool_size, protocol.test_size]
        names = (protocol.dataset.name, protocol.recipe.name, model.name, function.name)
        return self._add(
            jobs.CellJob,
            [protocol.recipe.method.base, model.method.base, function.method.base, run],
            [identity, function.identity, run, splits, looping],
            # The winners are not known yet. A cell's checkpoints record the ones that it used.
            extent=[loop.budget, {str(size): output for size, output in outputs.items()}],
            title=f"{' '.join(names)} run {run}",
            steps=len(sizes),
            inputs=tuple(outputs.values()),
            setup=setup,
            function=function.method,
            run=run,
            initial=protocol.initial,
            validation=protocol.validation,
            loop=loop,
            searches=outputs,
        )

    def timing(self, model: Choice) -> jobs.TimingJob:
        setup, identity = self._setup(model, _BETWEEN_ROUNDS)
        batches = self.settings.timing.batches
        return self._add(
            jobs.TimingJob,
            ["timing", model.method.base],
            [identity, batches, self.settings.device],
            title=f"timing {self.protocol.dataset.name} {model.name}",
            steps=3,
            setup=setup,
            batches=batches,
        )

    def _features(self) -> str:
        protocol, trunk = self.protocol, self.protocol.trunk
        subset = protocol.subset
        if protocol.starts_balanced:
            # Balanced draws come from the whole training set, not just the pool.
            subset = subset.model_copy(update={"pool_size": None})
        fetched = self._add(
            jobs.FetchJob, ["trunk"], trunk.identity, title=f"fetch {trunk.name}", trunk=trunk.name
        )
        whole = subset.pool_size is None and subset.test_size is None
        part = subset.model_dump(exclude={"seed"} if whole else None)
        return self._add(
            jobs.FeaturesJob,
            ["features"],
            [self.data_identity, trunk.identity, part],
            title=f"features of {protocol.dataset.name}",
            inputs=(self.prepared, fetched.output),
            memory_mb=self._memory_mb(),
            dataset=protocol.dataset,
            subset=subset,
            prepared=self.prepared,
            trunk=trunk.name,
        ).output

    def _setup(self, model: Choice, unused: Container[str] = ()) -> tuple[jobs.Setup, Any]:
        protocol, settings = self.protocol, self.settings
        kind, recipe = find_model(model.method.base), protocol.recipe.method.base
        preferred = RECIPES[recipe].hyperparameters
        defaults = self.defaults.pin(
            f"hyperparameters {recipe} {model.method.base}",
            {key: preferred.get(key, values.default) for key, values in kind.space.items()},
        )
        setup = jobs.Setup(
            dataset=protocol.dataset,
            subset=protocol.subset,
            prepared=self.prepared,
            features=self.features,
            trunk=protocol.trunk.name,
            recipe=protocol.recipe.method,
            model=model.method,
            hyperparameters={**defaults, **model.fixed},
            samples=settings.loop.samples if kind.sampled else 1,
            precision=settings.precision,
        )
        numerics = settings.model_dump(include={"seed", "threads", "precision"})
        _, changed = protocol.recipe.identity
        return setup, [
            self.data_identity,
            protocol.subset.classes,
            protocol.trunk.identity,
            [recipe, {key: value for key, value in changed.items() if key not in unused}],
            model.identity,
            setup.samples,
            self.defaults.departures("study", numerics),
        ]

    def _memory_mb(self) -> int:
        dataset = self.protocol.dataset
        images = sum(dataset.train_counts) + sum(dataset.test_counts)
        estimate = 3000 + images * math.prod(dataset.shape) // 2**20
        return self.settings.resources.memory_mb or estimate

    def _add(
        self, kind: type[J], words: list[Any], identity: Any, extent: Any = None, **fields: Any
    ) -> J:
        stem = "-".join(
            re.sub(r"[^a-z0-9_]", "_", str(w).lower())[:30] for w in [self.slug, *words]
        )
        line = f"{stem}-{digest(identity)}"
        name = line if extent is None else f"{line}-{digest(extent, 8)}"
        if "setup" in fields:
            fields["inputs"] = (
                *filter(None, [self.prepared, self.features]),
                *fields.get("inputs", ()),
            )
            fields["memory_mb"] = self._memory_mb()
        output = output_of(kind.model_fields["kind"].default, name)
        return self.made.setdefault(name, kind(id=name, line=line, output=output, **fields))
