//! Tests that need no Slurm daemon.

mod gres;
mod hostlist;
