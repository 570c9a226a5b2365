//! slurmctld's own variables.

use std::path::PathBuf;

use crate::slurm::{symbol, sys, text};

/// The value of one of slurmctld's variables, which is aligned and a word at most, so read in one piece.
macro_rules! variable {
    ($address:expr) => {
        // SAFETY: the variable lives as long as the process.
        unsafe { $address.read_volatile() }
    };
}
pub(super) use variable;

/// Whether this process is slurmctld. Slurm's clients call `init` too.
pub fn is_host() -> bool {
    symbol::exists(c"control_time")
}

/// Whether this controller runs the cluster now, rather than starting up or standing by.
pub fn in_control() -> bool {
    variable!(sys::control_time()) != 0
}

/// Whether this is the first `SlurmctldHost`, which never stands by.
pub fn is_primary() -> bool {
    variable!(sys::backup_inx()) == 0
}

/// The second of the last change to a node, be it only a job starting there.
pub fn nodes_changed() -> i64 {
    variable!(sys::last_node_update())
}

/// The second of the last change to a partition. A reconfigure counts as one.
pub fn partitions_changed() -> i64 {
    variable!(sys::last_part_update())
}

/// The second of the last change to a reservation.
pub fn reservations_changed() -> i64 {
    variable!(sys::last_resv_update())
}

/// The second of the last reconfigure, or of a change such as `scontrol setdebug`.
pub fn configuration_changed() -> i64 {
    variable!(&raw const (*sys::slurm_conf()).last_update)
}

/// `SlurmctldLogFile`, or slurmctld's `-L`. Only our own threads may ask: a hook, or `init`, may hold the lock.
pub fn log_file() -> Option<PathBuf> {
    let locks = sys::controller_locks { configuration: 1, ..Default::default() };
    // SAFETY: slurmctld replaces the string under the write lock, when it reopens its log.
    unsafe {
        sys::lock_slurmctld(locks);
        let path = text::read_path((*sys::slurm_conf()).slurmctld_logfile);
        sys::unlock_slurmctld(locks);
        path
    }
}

/// Has `last` called when the process exits. slurmctld does not call `fini`.
pub fn at_exit(last: extern "C" fn()) {
    // SAFETY: the library is never unloaded, so `last` stays callable.
    unsafe { libc::atexit(last) };
}
