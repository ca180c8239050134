# The thesis's CIFAR-10 network for three short rounds, which is what a CPU can afford.
# Put the images in results/data/cifar10-jpeg/{train,test}/<class>/, or --set datasets=FOLDER.
datasets: [../../results/data/cifar10-jpeg]
trunk: simplenet
models: [{name: mcdo, learning_rate: 0.0005, batch_size: 16}]
functions: [margin]
runs: 1
data:
  initial: 400
  validation: 100
  pool_size: 400
  test_size: 500
loop:
  budget: 500
  batch: 50
thesis:
  min_epochs: 5
  max_epochs: 5
search:
  trials: 0
timing:
  batches: 0
