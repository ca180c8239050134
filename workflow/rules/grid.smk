# The acquisition loop for one dataset, recipe, model, function and run.
use rule search as cell with:
    output:
        study.output("cell", "{job}"),


# Time per batch for one dataset and model.
use rule search as timing with:
    output:
        study.output("timing", "{job}"),


# A pretrained trunk's features, which all cells share.
use rule search as features with:
    output:
        study.output("features", "{job}"),
