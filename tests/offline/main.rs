//! Tests that need no Slurm daemon.

mod diag;
mod gres;
mod hostlist;
mod parse;
