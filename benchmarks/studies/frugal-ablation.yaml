# What each part of the frugal recipe adds on MNIST, beside the thesis's recipe with no search.
# With the same --out, this and the `frugal` preset share their `frugal` cells.
datasets: [mnist]
recipe:
  - frugal
  - {name: no_self_training, base: frugal, self_training: false}
  - {name: no_augmentation, base: frugal, augment: none}
  - {name: neither, base: frugal, augment: none, self_training: false}
  - thesis
models: [classical]
functions: [random, margin]
runs: 5
loop:
  budget: 100
  candidates: 10000
search:
  trials: 0
timing:
  batches: 0
