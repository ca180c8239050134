datasets: [shapes]
recipe: frugal
models: [mcdo]
functions: [margin]
data: {initial: 6}
loop: {batch: 2, budget: 8, samples: 4}
frugal: {effort: 2}
runs: 1
device: cpu
timing: {batches: 0}
report: {figures: false}
