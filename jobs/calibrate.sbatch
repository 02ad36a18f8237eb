#!/bin/bash
# Measure the compute nodes, their network and this folder's file system, into machine.json.
# On a cluster, give it two whole nodes:  sbatch --nodes=2 --ntasks-per-node=64 --exclusive jobs/calibrate.sbatch
# Arguments go to `bspmine calibrate`.
#SBATCH --job-name=bspmine-calibrate
#SBATCH --output=bspmine-calibrate-%j.log
#SBATCH --ntasks-per-node=2
#SBATCH --time=0:20:00
set -eu

srun --mpi="${SLURM_MPI_TYPE:-$(bspmine doctor --srun-mpi)}" --kill-on-bad-exit=1 \
    bspmine calibrate --files . --out machine.json "$@"
