//! A job's request as Slurm holds it.
