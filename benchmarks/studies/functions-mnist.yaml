# The functions on MNIST, on the small trunk and with no search so that two cores can afford it.
datasets: [mnist]
trunk: small
models: [mcdo]
functions: [random, least_confident, margin, entropy, bald, mean_std, variance, vote_entropy, egl,
            density, diverse, coreset, badge, power_bald, power_margin, batchbald, mbr]
runs: 3
data:
  test_size: 5000
loop:
  budget: 200
  batch: 20
  candidates: 2000
search:
  trials: 0
timing:
  batches: 0
