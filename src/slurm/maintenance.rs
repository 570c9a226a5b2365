//! A reservation that keeps jobs off nodes even if someone resumes them. For the command only.

use nix::errno::Errno;

use super::query::describe;
use super::{sys, text};

/// Reserves `nodes` for root from now on, and leaves their running jobs alone. Slurm ends the
/// reservation by itself after `minutes`.
pub fn reserve(name: &str, nodes: &str, minutes: u32) -> Result<(), String> {
    let (c_name, c_nodes) = (text::c_string(name), text::c_string(nodes));
    let mut request = sys::resv_desc_msg_t::default();
    Errno::clear();
    // SAFETY: `request` is valid, and Slurm only reads the strings in it.
    let made = unsafe {
        sys::slurm_init_resv_desc_msg(&raw mut request);
        request.name = c_name.as_ptr().cast_mut();
        request.node_list = c_nodes.as_ptr().cast_mut();
        request.users = c"root".as_ptr().cast_mut();
        request.duration = minutes;
        request.flags =
            (sys::RESERVE_FLAG_MAINT | sys::RESERVE_FLAG_IGN_JOBS | sys::RESERVE_FLAG_OVERLAP) as _;
        // The copy of the name that comes back is never freed: releases differ in its allocator.
        !sys::slurm_create_reservation(&raw mut request).is_null()
    };
    if made { Ok(()) } else { Err(format!("cannot reserve {nodes}: {}", describe(Errno::last_raw()))) }
}

/// Deletes the reservation, if there is one.
pub fn release(name: &str) -> Result<(), String> {
    let c_name = text::c_string(name);
    let mut request = sys::reservation_name_msg_t { name: c_name.as_ptr().cast_mut() };
    Errno::clear();
    // SAFETY: `request` is valid, and Slurm only reads the string in it.
    let code = match unsafe { sys::slurm_delete_reservation(&raw mut request) } {
        -1 => Errno::last_raw(),
        code => code,
    };
    match code == 0 || code as u32 == sys::ESLURM_RESERVATION_INVALID {
        true => Ok(()),
        false => Err(format!("cannot delete the reservation {name}: {}", describe(code))),
    }
}
