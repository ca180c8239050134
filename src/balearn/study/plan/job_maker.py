"""What each job computes: its identity, by which equal work is found again and never repeated."""

import math
import re
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from balearn.base.seeds import digest
from balearn.settings.datasets import BUILT_IN
from balearn.settings.functions import resolve_function
from balearn.settings.methods import FROZEN, TRUNKS, find_model, find_recipe
from balearn.settings.resolver import CLOSED_FORM, Choice, MethodResolver
from balearn.study.plan import jobs
from balearn.study.plan.file_names import output_of
from balearn.study.plan.jobs import Setup, nearest_size, round_sizes
from balearn.study.plan.splits import SplitPlan

J = TypeVar("J", bound=jobs.BaseJob)
# Peak memory of a training step on a CPU, for each pixel of its batch: measured, plus a fifth.
# Other trunks are frozen, shrink the image first, or are not known.
_TRAINING_BYTES = {"digits": 460, "mnist": 880, "simplenet": 7900}
_LARGEST_BATCH = 128  # that a search or a timing tries
# These rule how one round follows another, which a search or a timing never does.
_BETWEEN_ROUNDS = {"warm_epochs", "retrain_growth", "retune_growth"}


class JobMaker:
    """Makes the jobs of one recipe on one dataset, and adds them to `made`."""

    def __init__(self, resolver: MethodResolver, splits: SplitPlan, made: dict[str, Any]) -> None:
        self.resolver, self.splits, self.made = resolver, splits, made
        self.settings, self.defaults = resolver.settings, resolver.defaults
        dataset = splits.dataset
        self.data_identity = [dataset.fingerprint, dataset.shape]
        self.prepared = self._add(
            jobs.DataJob,
            ["data"],
            self.data_identity,
            title=f"prepare {dataset.name}",
            dataset=dataset,
        ).output
        self.features = self._features() if splits.trunk.pretrained else None

    def searches(self, model: Choice) -> tuple[Choice, dict[int, jobs.SearchJob]]:
        """The model whose search this one uses, and that search at each size."""
        if borrowed := find_model(model.method.base).searched_as:
            shared_search = self.resolver.model(borrowed)
            identity = [*shared_search.identity[:2], model.fixed, *shared_search.identity[3:]]
            others = map(self.resolver.model, self.settings.models)
            taken = any(m.name == shared_search.name and m.identity != identity for m in others)
            name = model.name if model.fixed or taken else shared_search.name
            model = replace(
                shared_search, name=name, identity=identity, fixed=model.fixed, space=model.space
            )
        searched = list(model.space)
        setup, identity = self._setup(model, _BETWEEN_ROUNDS)
        search = self.settings.search
        return model, {
            size: self._add(
                jobs.SearchJob,
                ["search", model.method.base, size],
                [identity, size, validation, search.random_trials],
                extent=search.trials,
                title=f"search {self.splits.dataset.name} {model.name} at {size}",
                steps=search.trials,
                setup=setup,
                size=size,
                validation=validation,
                searched=searched,
                random_trials=search.random_trials,
            )
            for size, validation in (self.splits.search_sizes.items() if searched else [])
        }

    def cell(
        self, model: Choice, function: Choice, run: int, searches: Mapping[int, jobs.SearchJob]
    ) -> jobs.CellJob:
        splits, loop, keep = self.splits, function.loop, tuple(sorted(set(self.settings.keep)))
        setup, identity = self._setup(model)
        # Only what departs from the plain design is named, so that older cells are found again.
        design: dict[str, Any] = {}
        if splits.start != find_recipe(setup.recipe).start:
            design["start"] = splits.start
        # Only a Gaussian process would start otherwise, by its variance or its views.
        is_gp = model.method.base == CLOSED_FORM[0]
        if self.settings.data.same_start and splits.start == "clustered" and is_gp:
            design["same_start"] = True
        if self.settings.data.pool_per_run:
            design["subset"] = setup.subset.model_copy(update={"runs": (run,)})
        setup = setup.model_copy(update=design | {"keep": keep})
        departures = [[sorted(design), splits.start]] if design else []
        sizes = round_sizes(splits.initial, loop)
        used = {nearest_size(size, searches) for size in sizes} if searches else set()
        outputs = {size: searches[size].output for size in sorted(used)}
        ignored = {"budget", "samples"}
        resolved = resolve_function(function.method.base, function.method.options)
        if "targets" not in resolved.needs:
            ignored.add("targets")
        if not resolved.needs:
            ignored.add("candidates")
        mixed = setup.precision == "auto" and TRUNKS.get(setup.trunk, FROZEN).mixed
        can_screen = mixed or find_model(model.method.base).sampled
        if resolved.kind != "score" or loop.stream or not can_screen:
            ignored |= {"scoring", "rescore"}  # nothing is screened
        looping = self.defaults.departures("loop", loop.model_dump(exclude=ignored))
        sizes_of_sets = [
            splits.initial,
            splits.validation,
            setup.subset.pool_size,
            splits.test_size,
        ]
        names = (splits.dataset.name, splits.recipe.name, model.name, function.name)
        return self._add(
            jobs.CellJob,
            [splits.recipe.method.base, model.method.base, function.method.base, run],
            [identity, function.identity, run, sizes_of_sets, looping, *departures],
            # The winners are not known yet. A cell's checkpoints record the ones that it used.
            extent=[loop.budget, {str(size): output for size, output in outputs.items()}, *keep],
            title=f"{' '.join(names)} run {run}",
            steps=len(sizes),
            inputs=tuple(outputs.values()),
            setup=setup,
            function=function.method,
            run=run,
            initial=splits.initial,
            validation=splits.validation,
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
            title=f"timing {self.splits.dataset.name} {model.name}",
            steps=3,
            setup=setup,
            batches=batches,
        )

    def _features(self) -> str:
        splits, trunk = self.splits, self.splits.trunk
        subset = splits.subset
        if splits.draws_outside_the_pool:
            subset = subset.model_copy(update={"pool_size": None})
        elif self.settings.data.pool_per_run:
            subset = subset.model_copy(update={"runs": tuple(range(self.settings.runs))})
        fetched = self._add(
            jobs.FetchJob, ["trunk"], trunk.identity, title=f"fetch {trunk.name}", trunk=trunk.name
        )
        whole = subset.pool_size is None and subset.test_size is None
        part = subset.model_dump(exclude={"seed"} if whole else None, exclude_defaults=True)
        return self._add(
            jobs.FeaturesJob,
            ["features"],
            [self.data_identity, self._trunk_identity, part],
            title=f"features of {splits.dataset.name}",
            inputs=(self.prepared, fetched.output),
            dataset=splits.dataset,
            subset=subset,
            prepared=self.prepared,
            trunk=trunk.name,
            precision=self.settings.trunk_precision,
            views=self.settings.trunk_views,
        ).output

    @property
    def _trunk_identity(self) -> Any:
        trunk, precision = self.splits.trunk, self.settings.trunk_precision
        if trunk.pretrained and self.settings.trunk_views:
            return [trunk.identity, precision, "views"]
        is_plain = precision == "float" or not trunk.pretrained
        return trunk.identity if is_plain else [trunk.identity, precision]

    def _setup(self, model: Choice, unused: Container[str] = ()) -> tuple[Setup, Any]:
        splits, settings = self.splits, self.settings
        kind, recipe = find_model(model.method.base), splits.recipe.method.base
        setup = Setup(
            dataset=splits.dataset,
            subset=splits.subset,
            prepared=self.prepared,
            features=self.features,
            trunk=splits.trunk.name,
            network=settings.network,
            recipe=splits.recipe.method,
            model=model.method,
            hyperparameters=self.resolver.hyperparameters(splits.recipe, model),
            samples=settings.loop.samples if kind.sampled else 1,
            precision=settings.precision,
            cuda_graphs=settings.cuda_graphs,
        )
        numerics = settings.model_dump(include={"seed", "threads", "precision"})
        _, changed = splits.recipe.identity
        return setup, [
            self.data_identity,
            splits.subset.classes,
            self._trunk_identity,
            [recipe, {key: value for key, value in changed.items() if key not in unused}],
            model.identity,
            setup.samples,
            self.defaults.departures("study", numerics),
        ]

    def _add(
        self, kind: type[J], words: list[Any], identity: Any, extent: Any = None, **fields: Any
    ) -> J:
        """Jobs of one `identity` that differ in `extent`, how far they go, share checkpoints."""
        # These names are part of other jobs' identities, so they hold none of the user's, which
        # can change. `file_names` gives the files those afterwards.
        dataset = self.splits.dataset
        slug = dataset.source if dataset.source in (*BUILT_IN, dataset.name) else "own"
        stem = "-".join(re.sub(r"[^a-z0-9_]", "_", str(w).lower())[:30] for w in [slug, *words])
        line = f"{stem}-{digest(identity)}"
        name = line if extent is None else f"{line}-{digest(extent, 8)}"
        if setup := fields.get("setup"):
            data = filter(None, [setup.prepared, setup.features])
            fields["inputs"] = (*data, *fields.get("inputs", ()))
        if setup or kind is jobs.FeaturesJob:
            fields["memory_mb"] = self._memory_mb(fields)
        output = output_of(kind.model_fields["kind"].default, name)
        return self.made.setdefault(name, kind(id=name, line=line, output=output, **fields))

    def _memory_mb(self, fields: dict[str, Any]) -> int:
        dataset = self.splits.dataset
        images = sum(dataset.train_counts) + sum(dataset.test_counts)
        needed = images * math.prod(dataset.shape)
        if (setup := fields.get("setup")) and self.settings.device != "cuda":
            pixels = math.prod(dataset.shape[1:])
            needed += _TRAINING_BYTES.get(setup.trunk, 0) * pixels * _largest_batch(fields)
        return self.settings.resources.memory_mb or 3000 + needed // 2**20


def _largest_batch(fields: dict[str, Any]) -> int:
    if "loop" in fields and not fields["searches"]:
        return int(fields["setup"].hyperparameters.get("batch_size", 0))
    labels = fields["loop"].budget if "loop" in fields else fields.get("size", _LARGEST_BATCH)
    return min(labels, _LARGEST_BATCH)
