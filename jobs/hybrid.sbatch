#!/bin/bash
# One mining run of ranks that each have several threads.
#     sbatch --ntasks=16 jobs/hybrid.sbatch ALGORITHM DATA [OPTIONS]
# With no arguments it mines generated data.
#SBATCH --job-name=bspmine-hybrid
#SBATCH --output=bspmine-hybrid-%j.log
#SBATCH --ntasks=2
#SBATCH --cpus-per-task=2
#SBATCH --time=0:30:00
set -eu

if [ $# -eq 0 ]; then
    bspmine generate agrawal --rows 100000 --out loans.csv
    set -- tree loans.csv --target class
fi
out=hybrid-$SLURM_JOB_ID

srun --mpi="${SLURM_MPI_TYPE:-$(bspmine doctor --srun-mpi)}" --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    bspmine run "$@" --threads "$SLURM_CPUS_PER_TASK" --resume --out "$out"
