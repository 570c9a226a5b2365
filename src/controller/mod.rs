//! What runs in slurmctld.

mod watch;
