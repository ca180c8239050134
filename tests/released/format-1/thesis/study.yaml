datasets: [digits]
models: [mcdo]
functions: [random, margin]
runs: 1
device: cpu
data: {pool_size: 200, test_size: 60, validation: 20}
loop: {batch: 1, budget: 22, samples: 4}
search: {trials: 2, random_trials: 2, sizes: [20]}
thesis: {min_epochs: 2, max_epochs: 4, warm_epochs: 3, patience: 1}
timing: {batches: 0}
report: {figures: false}
