datasets: [shapes.npz]
trunk: mine:trunk
models:
- mine:DropConnect
- {name: pair, base: ensemble, members: 2}
functions:
- mine:spread
- name: random
  models: ['mine:DropConnect']
data: {initial: 24, validation: 9}
loop: {batch: 1, budget: 28, samples: 4}
search: {trials: 0}
thesis: {min_epochs: 2, max_epochs: 30, warm_epochs: 20, patience: 1}
runs: 1
device: cpu
timing: {batches: 0}
report: {figures: false}
