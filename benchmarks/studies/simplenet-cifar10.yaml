# The thesis's CIFAR-10 network for three short rounds, which is what a CPU can afford.
# Put the images in results/data/cifar10-jpeg/{train,test}/<class>/, or --set datasets=FOLDER.
datasets: [../../results/data/cifar10-jpeg]
trunk: simplenet
models: [mcdo]
functions: [margin]
runs: 1
data:
  initial: 100
  validation: 50
  pool_size: 300
  test_size: 500
loop:
  budget: 120
thesis:
  warm_epochs: 15
  max_epochs: 15
search:
  trials: 0
timing:
  batches: 0
