"""Recipes: how a round trains a network. A file for each.

A recipe is `train(task, previous) -> Trained`. `previous` is the last round's result, whose network
it may go on training in place. It is None in round 0, and when the hyperparameters or the classes
change. The caller seeds torch's generator from `task.seed`.
"""
