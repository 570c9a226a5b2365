//! The reservations: those that decide a job's partition or its nodes, and all of them for the rules.

use std::ptr::null_mut;

use crate::cluster::{Reservation, Text};
use crate::job::ReservationInfo;
use crate::slurm::query::{array, copy, names};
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

/// The flags that rules see, by the names that scontrol shows.
const FLAGS: [(u64, &str); 13] = [
    (sys::RESERVE_FLAG_MAINT as u64, "MAINT"),
    (sys::RESERVE_FLAG_FLEX as u64, "FLEX"),
    (sys::RESERVE_FLAG_OVERLAP as u64, "OVERLAP"),
    (sys::RESERVE_FLAG_IGN_JOBS as u64, "IGNORE_JOBS"),
    (sys::RESERVE_FLAG_DAILY as u64, "DAILY"),
    (sys::RESERVE_FLAG_WEEKLY as u64, "WEEKLY"),
    (sys::RESERVE_FLAG_SPEC_NODES as u64, "SPEC_NODES"),
    (sys::RESERVE_FLAG_ALL_NODES as u64, "ALL_NODES"),
    (sys::RESERVE_FLAG_ANY_NODES as u64, "ANY_NODES"),
    (sys::RESERVE_FLAG_STATIC as u64, "STATIC"),
    (sys::RESERVE_FLAG_PART_NODES as u64, "PART_NODES"),
    (sys::RESERVE_FLAG_TIME_FLOAT as u64, "TIME_FLOAT"),
    (sys::RESERVE_FLAG_MAGNETIC as u64, "MAGNETIC"),
];

/// Reads a message, and frees it.
///
/// # Safety
/// As for [`from_raw`].
pub(super) unsafe fn details(message: *mut sys::reserve_info_msg_t) -> Vec<ReservationInfo> {
    // SAFETY: the caller's contract; the strings are copied before the message is freed.
    unsafe {
        let read = |raw: &sys::reserve_info_t| ReservationInfo {
            name: copy(raw.name),
            start_time: raw.start_time,
            end_time: raw.end_time,
            partition: copy(raw.partition),
            node_list: copy(raw.node_list),
            node_cnt: raw.node_cnt,
            features: copy(raw.features),
            licenses: copy(raw.licenses),
            users: names(raw.users),
            groups: names(raw.groups),
            accounts: names(raw.accounts),
            flags: FLAGS.iter().filter(|flag| raw.flags & flag.0 != 0).map(|flag| flag.1.into()).collect(),
        };
        let all = array((*message).reservation_array, (*message).record_count).iter().map(read).collect();
        sys::slurm_free_reservation_info_msg(message);
        all
    }
}
