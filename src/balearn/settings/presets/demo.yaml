# The thesis's grid on the 8×8 digits that ship with scikit-learn: minutes, and no download.
datasets: [digits]
runs: 2
loop:
  budget: 80
search:
  trials: 12
  random_trials: 6
  sizes: [30, 60]
timing:
  batches: 50
