datasets: [shapes.npz]
trunk: digits
models: [vgdo, bbb]
functions: [bald]
data: {initial: 24, validation: 9}
loop: {batch: 1, budget: 28, samples: 4}
search:
  trials: 2
  random_trials: 2
  sizes: [24]
thesis: {min_epochs: 2, max_epochs: 30, warm_epochs: 20, patience: 1}
runs: 1
device: cpu
timing: {batches: 0}
report: {figures: false}
