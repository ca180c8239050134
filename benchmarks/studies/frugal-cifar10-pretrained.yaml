# CIFAR-10 (JPEG copy) through a frozen DINOv2. Needs the `pretrained` extra.
# Put the images in results/data/cifar10-jpeg/{train,test}/<class>/, or --set datasets=FOLDER.
datasets: [../../results/data/cifar10-jpeg]
recipe: frugal
trunk: facebook/dinov2-small
models: [classical]
functions: [random, margin]
runs: 5
data:
  pool_size: 5000
  test_size: 2000
loop:
  budget: 100
report:
  thresholds: [0.7, 0.78, 0.83]
search:
  trials: 0
timing:
  batches: 0
