# One round of the thesis on CIFAR-10, for core_time.py: it trains, measures the test set, and
# chooses from the whole pool. The epochs are fixed, so that both sides do the same work.
datasets: [../../results/data/cifar10.npz]
trunk: simplenet
models: [{name: mcdo, learning_rate: 0.0005}]
functions: [random, margin]
data:
  initial: 1160
  validation: 250
loop:
  budget: 1160
thesis:
  min_epochs: 20
  max_epochs: 20
  fresh_statistics: true
search:
  trials: 0
timing:
  batches: 0
