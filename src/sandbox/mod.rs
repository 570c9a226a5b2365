//! A throwaway Slurm on loopback.
