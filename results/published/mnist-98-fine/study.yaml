# The mnist-99 preset with `random`, in small batches where it nears 98%.
# Random labels do not depend on earlier rounds, so one batch takes it there.
# It ends just past 1.25 times the thesis's 2,931 labels.
datasets: [mnist]
models: [mcdo]
functions: [random]
runs: 1
loop:
  budget: 3670
  batch: {0: 2570, 2590: 30}
search:
  trials: 20
  random_trials: 8
  sizes: [100, 400, 1600]
timing:
  batches: 0
