# mnist-99-fine with the default hyperparameters, to show what its short search costs.
# It is not the thesis's recipe, so no claim rests on it.
datasets: [mnist]
models: [mcdo]
functions: [margin]
runs: 1
loop:
  budget: 2380
  batch: {0: 10, 200: 20, 300: 50, 1000: 100, 1700: 20}
search:
  trials: 0
timing:
  batches: 0
