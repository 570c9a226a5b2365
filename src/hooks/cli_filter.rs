//! The cli_filter role, in sbatch, srun and salloc.
