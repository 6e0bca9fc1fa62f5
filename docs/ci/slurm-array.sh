#!/bin/sh
# One shard for each task of a Slurm array. Submit it from a directory that all nodes share, with
# `zoosim` on the PATH. Its arguments go to `zoosim run`:
#
#   sbatch --wait slurm-array.sh swarm --seeds 0..1000000
#   zoosim merge zoosim-out/shard-*.json
#
#SBATCH --job-name=zoosim
#SBATCH --array=0-15
#SBATCH --cpus-per-task=1
#SBATCH --output=zoosim-%A-%a.log
set -eu

mkdir -p zoosim-out
# A broken guarantee (status 1) is left to the merge.
zoosim run "$@" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" \
    --jobs "$SLURM_CPUS_PER_TASK" --json >"zoosim-out/shard-$SLURM_ARRAY_TASK_ID.json" ||
    test $? -eq 1
