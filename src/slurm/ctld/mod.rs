//! What only slurmctld has: its hook calls, its accounts and its state.

pub mod accounts;
mod admin_comment;
mod allocation;
mod call;
mod layout;
pub mod prolog;
pub mod reservations;

pub use admin_comment::AdminComment;
pub use allocation::{Ending, JobRecord, Starting};
pub use call::Call;

pub use super::unpack::mismatch;
use super::{symbol, sys};

/// Whether this process is slurmctld. Slurm's clients call `init` too.
pub fn is_host() -> bool {
    symbol::exists(c"control_time")
}

/// Whether this controller runs the cluster now, rather than starting up or standing by.
pub fn in_control() -> bool {
    read(sys::control_time()) != 0
}

/// Whether this is the first `SlurmctldHost`, which never stands by.
pub fn is_primary() -> bool {
    read(sys::backup_inx()) == 0
}

/// The second of the last change to a node, be it only a job starting there.
pub fn nodes_changed() -> i64 {
    read(sys::last_node_update())
}

/// The second of the last change to a partition. A reconfigure counts as one.
pub fn partitions_changed() -> i64 {
    read(sys::last_part_update())
}

/// The second of the last change to a reservation.
pub fn reservations_changed() -> i64 {
    read(sys::last_resv_update())
}

/// Has `last` called when the process exits. slurmctld does not call `fini`.
pub fn at_exit(last: extern "C" fn()) {
    // SAFETY: the library is never unloaded, so `last` stays callable.
    unsafe { libc::atexit(last) };
}

fn read<T: Copy>(variable: *const T) -> T {
    // SAFETY: one of slurmctld's variables, aligned and of a word at most, so read in one piece.
    unsafe { variable.read_volatile() }
}
