//! Slurm's node lists.
