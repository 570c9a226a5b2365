/* Exported by slurmctld alone: accounts and the state of the daemon. */
