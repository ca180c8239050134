datasets: [shapes.csv]
recipe: frugal
trunk: vit
models: [mcdo, vgdo, bbb]
functions: [margin]
data: {initial: 6}
loop: {batch: 2, budget: 12, samples: 4}
frugal: {effort: 8}
runs: 1
device: cpu
timing: {batches: 0}
report: {figures: false}
