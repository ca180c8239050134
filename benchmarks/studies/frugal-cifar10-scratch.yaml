# CIFAR-10 (JPEG copy) from scratch, with the small trunk.
# Put the images in results/data/cifar10-jpeg/{train,test}/<class>/, or --set datasets=FOLDER.
datasets: [../../results/data/cifar10-jpeg]
recipe: frugal
models: [classical]
functions: [random, margin]
runs: 2
data:
  pool_size: 5000
  initial: 100
loop:
  budget: 1000
  batch: 100
report:
  thresholds: [0.4, 0.5, 0.6]
frugal:
  trusted_share: 0.9  # many guesses are wrong here; chosen on held-out training images
  weight_decay: 0.1
  pool_sample: 2000
search:
  trials: 0
timing:
  batches: 0
