# Account, partition, memory and time limit are study settings, under `resources`.
executor: slurm
jobs: 50
local-cores: 2
# A job that meets its time limit or loses its node is resubmitted, and goes on from its checkpoint.
retries: 10
# Works with and without accounting. sacct, the default, waits for ever without it.
slurm-status-command: squeue
latency-wait: 60
