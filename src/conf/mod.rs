//! Slurm's configuration files.
