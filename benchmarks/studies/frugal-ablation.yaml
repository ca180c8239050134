# What each part of the frugal recipe adds on MNIST, beside the thesis's recipe with no search.
# Run the `frugal` preset afterwards with the same --out, and it goes on from these `frugal` cells.
datasets: [mnist]
recipe:
  - frugal
  - {name: no_self_training, base: frugal, self_training: false}
  - {name: no_augmentation, base: frugal, augment: none}
  - thesis
models: [classical]
functions: [random, margin]
runs: 2
loop:
  budget: 100
  candidates: 10000
report:
  figures: false
search:
  trials: 0
timing:
  batches: 0
