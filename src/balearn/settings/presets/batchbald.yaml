# Repeated MNIST of Kirsch, van Amersfoort and Gal (2019), BatchBALD, cut to what two cores can do.
# Where it departs from their experiment:
# - it ends at 200 labels;
# - each run's pool is 10,000 digits in three copies, not all of the training set;
# - random takes batches of 10, not 5;
# - pixels stay within 0 to 255, which cuts off half of the noise on the background;
# - each run draws its own first labels, and training stops at 30 epochs, not 40;
# - power_bald is added, with the power that Kirsch later found best.
datasets:
  - {name: repeated, base: mnist, repeat: 3, pixel_noise: 0.1}
recipe: kirsch2019
models: [mcdo]
functions: [random, bald, batchbald, {name: power_bald, beta: 8}]
runs: 6
data:
  initial: 20
  validation: 3072
  pool_size: 30000
  pool_per_run: true
loop:
  budget: 200
  samples: 10
timing:
  batches: 0
