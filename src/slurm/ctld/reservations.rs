//! The reservations that decide a job's partition.

use std::ptr::null_mut;

use crate::cluster::Reservation;
use crate::slurm::{sys, text};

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
            Some(Reservation {
                name: text::read(raw.name)?.into(),
                partition: text::read(raw.partition)?.into(),
            })
        };
        let mut tied: Vec<_> = (0..(*message).record_count as usize).filter_map(read).collect();
        sys::slurm_free_reservation_info_msg(message);
        tied.sort_by(|a, b| a.name.cmp(&b.name));
        tied
    }
}
