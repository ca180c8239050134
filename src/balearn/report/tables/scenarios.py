"""What each pair bought from a scenario's pool."""

from balearn.report.folder import Study
from balearn.report.purchases import PURCHASES, bought, possible
from balearn.report.tables.table import Table, shown, spread, with_interval
from balearn.report.wording import whole


def purchases(study: Study) -> Table:
    counts = [column for purchase in PURCHASES for column in with_interval(purchase.name)]
    table = Table(
        "purchases",
        "What the labels bought",
        "Mean counts in a run, with 95% intervals, leaving out the shared start. A copy within a "
        "batch repeats an earlier image of its own batch. Copies in all also count those of any "
        "image that was already labelled.",
        ["dataset", "recipe", "model", "function", "runs", "labels_bought", *counts],
    )
    for grid in study.grids:
        if not (kinds := possible(study, grid)):
            continue
        header = ["Model", "Function", "Labels bought", *(kind.title for kind in kinds)]
        block = table.block(grid.dataset, grid.title, header, 2)
        for pair, runs in grid.pairs.items():
            total, found = bought([runs]).mean, {kind: bought([runs], kind) for kind in kinds}
            values = (value for kind in PURCHASES for value in spread(found.get(kind)))
            table.record(grid.dataset, grid.recipe, *pair, len(runs), total, *values)
            block.add(*pair, whole(total), *(shown(n, "{:,.1f}".format) for n in found.values()))
    return table
