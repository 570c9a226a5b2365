//! What slurmctld holds in memory.
