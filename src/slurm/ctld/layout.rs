//! The cluster's nodes, partitions and reservations, read from within a hook.

use super::reservations;
use crate::cluster::Reservation;
use crate::slurm::query::{Nodes, Partitions};
use crate::slurm::release::abi::{Packed, pack};
use crate::slurm::unpack::{Kind, ROOT, SHOW_ALL, message};

/// # Safety
/// This thread holds slurmctld's locks on the configuration, the nodes and the partitions.
pub(super) unsafe fn read() -> Option<(Nodes, Partitions, Vec<Reservation>)> {
    // SAFETY: the caller's contract; each message unpacks to the type that reads it.
    unsafe {
        let answer = |kind, what| message(kind, || pack(what, SHOW_ALL, ROOT));
        Some((
            Nodes::from_raw(answer(Kind::Nodes, Packed::Nodes)?.cast()),
            Partitions::from_raw(answer(Kind::Partitions, Packed::Partitions)?.cast()),
            reservations::from_raw(answer(Kind::Reservations, Packed::Reservations)?.cast()),
        ))
    }
}
