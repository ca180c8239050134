# The thesis's SimpleNet on CIFAR-10, trained to convergence, cut to what two cores can do.
# Where it departs from the thesis:
# - two runs, not five, and only mcdo with random and margin;
# - three large batches, which end near its 40%, 50% and 60%, not 10 labels a round to 5,000;
# - 10,000 candidates a round, not the whole pool;
# - no search: the default hyperparameters, but for the lowest learning rate of the search's range.
datasets: [cifar10]
trunk: simplenet
models: [{name: mcdo, learning_rate: 0.0005}]
functions: [random, margin]
runs: 2
data:
  initial: 100
  validation: 250
loop:
  budget: 2400
  batch: {0: 370, 470: 690, 1160: 1240}
  candidates: 10000
search:
  trials: 0
timing:
  batches: 0
