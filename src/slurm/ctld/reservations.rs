//! The reservations that decide a job's partition or its nodes.

use std::ptr::null_mut;

use crate::cluster::{Reservation, Text};
use crate::slurm::{sys, text};

const LETS_JOBS_LEAVE: u64 = sys::RESERVE_FLAG_FLEX as u64
    | sys::RESERVE_FLAG_ANY_NODES as u64
    | sys::RESERVE_FLAG_NO_HOLD_JOBS as u64;
/// Without these, Slurm swaps a node that fails for another.
const FIXES_NODES: u64 = sys::RESERVE_FLAG_SPEC_NODES as u64 | sys::RESERVE_FLAG_STATIC as u64;
const CHANGES_NODES: u64 = sys::RESERVE_FLAG_REPLACE as u64
    | sys::RESERVE_FLAG_REPLACE_DOWN as u64
    | sys::RESERVE_FLAG_PART_NODES as u64;

/// Asks the controller. `None` if it does not answer.
pub fn load() -> Option<Vec<Reservation>> {
    let mut message = null_mut();
    // SAFETY: the variable is valid for the call, and the message is then ours.
    unsafe {
        (sys::slurm_load_reservations(0, &mut message) == 0 && !message.is_null()).then(|| from_raw(message))
    }
}

/// Reads a message, and frees it.
///
/// # Safety
/// Slurm unpacked `message`, and nothing else points to it.
pub(super) unsafe fn from_raw(message: *mut sys::reserve_info_msg_t) -> Vec<Reservation> {
    // SAFETY: the caller's contract; the strings are copied before the message is freed.
    unsafe {
        let read = |index| {
            let raw = &*(*message).reservation_array.add(index);
            let has = |flags: u64| raw.flags & flags != 0;
            let binds = !has(LETS_JOBS_LEAVE);
            let is_fixed = has(FIXES_NODES) && !has(CHANGES_NODES);
            let given = |string| text::read(string).filter(|text| !text.is_empty());
            let reservation = Reservation {
                name: text::read(raw.name)?.into(),
                partition: given(raw.partition).unwrap_or_default().into(),
                nodes: given(raw.node_list).filter(|_| binds && is_fixed).map(String::from),
                features: given(raw.features).filter(|_| binds && !is_fixed).map(Text::from),
            };
            let Reservation { partition, nodes, features, .. } = &reservation;
            (!partition.is_empty() || nodes.is_some() || features.is_some()).then_some(reservation)
        };
        let mut tied: Vec<_> = (0..(*message).record_count as usize).filter_map(read).collect();
        sys::slurm_free_reservation_info_msg(message);
        tied.sort_by(|a, b| a.name.cmp(&b.name));
        tied
    }
}
