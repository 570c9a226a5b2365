//! What Slurm offers a plugin on a node.
