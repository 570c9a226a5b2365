//! The cluster's nodes, partitions and reservations, read from within a hook.

use super::reservations;
use crate::cluster::Reservation;
use crate::job::ReservationInfo;
use crate::slurm::query::{Nodes, Partitions};
use crate::slurm::release::abi::{PACK_HIDDEN_NODE, Packed, pack};
use crate::slurm::text;
use crate::slurm::unpack::{Kind, ROOT, SHOW_ALL, message};

/// # Safety
/// This thread holds slurmctld's locks on the configuration, the nodes and the partitions.
pub(super) unsafe fn read() -> Option<(Nodes, Partitions, Vec<Reservation>)> {
    // SAFETY: the caller's contract; each message unpacks to the type that reads it.
    unsafe {
        let answer = |kind, what, flags| message(kind, || pack(what, flags, ROOT));
        let mut nodes = Nodes::from_raw(answer(Kind::Nodes, Packed::Nodes, Nodes::WITH_FUTURE)?.cast());
        let partitions = Partitions::from_raw(answer(Kind::Partitions, Packed::Partitions, SHOW_ALL)?.cast());
        nodes.add_hidden(&partitions, |name| {
            let packed = PACK_HIDDEN_NODE?;
            Some(Nodes::from_raw(
                message(Kind::Nodes, || packed(&text::c_string(name), SHOW_ALL, ROOT))?.cast(),
            ))
        });
        let reservations =
            reservations::from_raw(answer(Kind::Reservations, Packed::Reservations, SHOW_ALL)?.cast());
        Some((nodes, partitions, reservations))
    }
}

/// # Safety
/// As for [`read`].
pub(super) unsafe fn partitions() -> Option<Partitions> {
    // SAFETY: as there.
    unsafe {
        Some(Partitions::from_raw(
            message(Kind::Partitions, || pack(Packed::Partitions, SHOW_ALL, ROOT))?.cast(),
        ))
    }
}

/// # Safety
/// As for [`read`].
pub(super) unsafe fn reservations() -> Option<Vec<Reservation>> {
    // SAFETY: as there.
    unsafe {
        Some(reservations::from_raw(
            message(Kind::Reservations, || pack(Packed::Reservations, SHOW_ALL, ROOT))?.cast(),
        ))
    }
}

/// # Safety
/// As for [`read`].
pub(super) unsafe fn reservation_details() -> Option<Vec<ReservationInfo>> {
    // SAFETY: as there.
    unsafe {
        Some(reservations::details(
            message(Kind::Reservations, || pack(Packed::Reservations, SHOW_ALL, ROOT))?.cast(),
        ))
    }
}
