# Applies to every run, and overrides --profile key by key: keep cores and resources out of it.
keep-going: true
rerun-incomplete: true
# Jobs are named by what they compute, so their code and parameters need no watching.
rerun-triggers: mtime
# balearn takes its own locks, which the kernel drops when their holder dies.
nolock: true
scheduler: greedy
