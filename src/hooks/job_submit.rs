//! The job_submit role, in slurmctld.
