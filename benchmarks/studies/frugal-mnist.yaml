# Labels to 98% and 99% on MNIST, from scratch. The same study as the `frugal` preset.
datasets: [mnist]
recipe: frugal
models: [classical]
functions: [random, margin]
runs: 5
loop:
  budget: 200
  candidates: 10000
search:
  trials: 0
timing:
  batches: 0
