#!/usr/bin/env bash
# stop.sh DIR: cancel the jobs of the cluster in DIR, then stop its daemons.
set -uo pipefail
dir=$(realpath -m "${1:?usage: stop.sh DIR}")

# A recorded process id may have been given to something else since.
is_ours() { tr '\0' '\n' 2>/dev/null <"/proc/$1/environ" | grep -qxF "SLURM_CONF=$dir/slurm.conf"; }

if [ -x "$dir/run" ]; then
  timeout 5 "$dir/run" scancel --user=root
  for _ in $(seq 50); do [ -z "$(timeout 5 "$dir/run" squeue -h)" ] && break; sleep 0.3; done
fi
for name in slurmd slurmctld slurmdbd mariadbd munged; do
  pid=$(cat "$dir/pid/$name" 2>/dev/null) && is_ours "$pid" && kill "$pid" || continue
  for _ in $(seq 150); do is_ours "$pid" || break; sleep 0.1; done
done
