# Gal, Islam and Ghahramani (2017), Deep Bayesian Active Learning with Image Data, on MNIST.
datasets: [mnist]
recipe: gal2017
models: [mcdo]
functions: [random, bald, variation_ratios, entropy, mean_std]
runs: 3
loop:
  budget: 1000
timing:
  batches: 0
