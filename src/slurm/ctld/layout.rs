//! The cluster's nodes, partitions and reservations, read from within a hook.

use super::reservations;
use crate::cluster::Reservation;
use crate::slurm::query::{Nodes, Partitions};
use crate::slurm::unpack::{Kind, message};

/// # Safety
/// This thread holds slurmctld's locks on the configuration, the nodes and the partitions.
pub(super) unsafe fn read() -> Option<(Nodes, Partitions, Vec<Reservation>)> {
    // SAFETY: the caller's contract; each message unpacks to the type that reads it.
    unsafe {
        Some((
            Nodes::from_raw(message(Kind::Nodes, || pack::nodes())?.cast()),
            Partitions::from_raw(message(Kind::Partitions, || pack::partitions())?.cast()),
            reservations::from_raw(message(Kind::Reservations, || pack::reservations())?.cast()),
        ))
    }
}

/// Each function has the contract of [`read`].
#[cfg(slurm_since = "24.05")]
mod pack {
    use std::ffi::c_char;

    use crate::slurm::sys;
    use crate::slurm::unpack::{PROTOCOL, ROOT, SHOW_ALL, bytes_of};

    pub unsafe fn nodes() -> *mut c_char {
        // SAFETY: the caller's contract; the buffer is ours.
        unsafe { bytes_of(sys::pack_all_nodes(SHOW_ALL, ROOT, PROTOCOL)) }
    }

    pub unsafe fn partitions() -> *mut c_char {
        // SAFETY: as above.
        unsafe { bytes_of(sys::pack_all_part(SHOW_ALL, ROOT, PROTOCOL)) }
    }

    pub unsafe fn reservations() -> *mut c_char {
        // SAFETY: as above.
        unsafe { bytes_of(sys::show_resv(ROOT, PROTOCOL)) }
    }
}

/// Each function has the contract of [`read`].
#[cfg(not(slurm_since = "24.05"))]
mod pack {
    use std::ffi::{c_char, c_int};

    use crate::slurm::sys;
    use crate::slurm::unpack::{PROTOCOL, ROOT, SHOW_ALL};

    pub unsafe fn nodes() -> *mut c_char {
        // SAFETY: the caller's contract; both variables are valid for the call.
        filled(|bytes, size| unsafe { sys::pack_all_node(bytes, size, SHOW_ALL, ROOT, PROTOCOL) })
    }

    pub unsafe fn partitions() -> *mut c_char {
        // SAFETY: as above.
        filled(|bytes, size| unsafe { sys::pack_all_part(bytes, size, SHOW_ALL, ROOT, PROTOCOL) })
    }

    pub unsafe fn reservations() -> *mut c_char {
        // SAFETY: as above.
        filled(|bytes, size| unsafe { sys::show_resv(bytes, size, ROOT, PROTOCOL) })
    }

    fn filled(pack: impl FnOnce(&mut *mut c_char, &mut c_int)) -> *mut c_char {
        let mut bytes = std::ptr::null_mut();
        pack(&mut bytes, &mut 0);
        bytes
    }
}
