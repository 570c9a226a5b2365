//! Slurm's GRES and TRES strings.
