//! The controller's reservations.

use std::ops::Range;

use super::raw::{array, node_ranges};
use super::{Error, rpc};
use crate::slurm::sys;

/// The nodes of the reservations in force, for [`Nodes::positions`](super::Nodes::positions).
///
/// A node's own state says so too, but only some time after a reservation has begun.
pub fn reserved_nodes() -> Result<Vec<Range<usize>>, Error> {
    // SAFETY: `out` is valid for the call.
    let load = |out| unsafe { sys::slurm_load_reservations(0, out) };
    // SAFETY: the message is ours, and is freed after it is read.
    rpc::call("the reservations", load, |message: *mut sys::reserve_info_msg_t| unsafe {
        let now = (*message).last_update;
        let all = array((*message).reservation_array, (*message).record_count).iter();
        let in_force =
            all.filter(|reservation| (reservation.start_time..reservation.end_time).contains(&now));
        let nodes = in_force.flat_map(|reservation| node_ranges(reservation.node_inx)).collect();
        sys::slurm_free_reservation_info_msg(message);
        nodes
    })
}
