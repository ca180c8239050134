# The thesis's whole grid on MNIST: 19 pairs, five runs, the whole pool and the full test set.
# Where it departs from the thesis:
# - it stops at 500 training labels, not 5,000;
# - 40 search trials at each size, not 500, and 15 of them random, not 20;
# - only the four sizes that rounds up to 500 labels use are searched.
datasets: [mnist]
loop:
  budget: 500
search:
  trials: 40
  random_trials: 15
  sizes: [50, 100, 200, 400]
timing:
  batches: 0
