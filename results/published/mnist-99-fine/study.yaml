# The mnist-99 preset with `margin`, in small batches where it nears 99%.
# It ends at 1.25 times the thesis's 1,904 labels, past which the claim is missed.
datasets: [mnist]
models: [mcdo]
functions: [margin]
runs: 2
loop:
  budget: 2380
  batch: {0: 10, 200: 20, 300: 50, 1000: 100, 1700: 20}
search:
  trials: 20
  random_trials: 8
  sizes: [100, 400, 1600]
timing:
  batches: 0
