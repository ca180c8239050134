# The simplenet preset's first three rounds, with the last of at least 30 epochs kept.
# It shows what early stopping costs. It is not the thesis's recipe, so no claim rests on it.
datasets: [cifar10]
trunk: simplenet
models: [{name: mcdo, learning_rate: 0.0005}]
functions: [random]
runs: 1
data:
  initial: 100
  validation: 250
loop:
  budget: 1160
  batch: {0: 370, 470: 690}
  candidates: 10000
thesis:
  fresh_statistics: true
  kept_epoch: last
  min_epochs: 30
search:
  trials: 0
timing:
  batches: 0
