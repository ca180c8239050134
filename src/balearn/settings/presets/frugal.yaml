# Few labels on MNIST: the frugal recipe, with chosen images against random ones.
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
