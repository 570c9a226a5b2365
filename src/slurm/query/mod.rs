//! Questions to slurmctld, with plain data for answers.
//!
//! The command calls [`connect`] first, and slurmd's prolog [`init`]. In slurmctld these are for our
//! own threads: a hook that asked would wait for the locks that it holds itself.

mod config;
mod jobs;
mod library;
mod nodes;
mod partitions;
mod remote;
mod reservations;
mod rpc;
mod shapes;
mod statistics;

use std::ffi::c_char;
use std::ops::Range;

pub use config::Config;
pub use jobs::{JobInfo, Jobs, job_records};
pub use library::{connect, find_slurm_conf, init, slurm_conf_path};
pub use nodes::{Node, Nodes};
pub use partitions::{PartitionInfo, Partitions};
pub use remote::on_clusters;
pub use reservations::reserved_nodes;
pub use rpc::{Error, describe};
pub use shapes::cluster;
pub use statistics::statistics;

use super::{sys, text};
use crate::cluster::Text;

/// # Safety
/// `first` is null, or points to `count` values that stay unchanged for `'a`.
unsafe fn array<'a, T>(first: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller's contract.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count as usize) } }
}

/// A copy of a string of Slurm's; empty for null.
///
/// # Safety
/// `string` is null or ends in NUL.
unsafe fn copy(string: *const c_char) -> Text {
    // SAFETY: the caller's contract.
    unsafe { text::read(string) }.map(Text::from).unwrap_or_default()
}

/// The positions in a `node_inx`.
///
/// # Safety
/// `pair` is null, or points to pairs of a first and a last position, and then -1.
unsafe fn node_ranges(mut pair: *const i32) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    // SAFETY: the caller's contract.
    unsafe {
        while !pair.is_null() && *pair >= 0 {
            ranges.push(*pair as usize..*pair.add(1) as usize + 1);
            pair = pair.add(2);
        }
    }
    ranges
}

/// The items of one of Slurm's lists.
///
/// # Safety
/// `list` is null or a list of `T`, which nothing else changes meanwhile.
unsafe fn list_items<T>(list: *mut std::ffi::c_void) -> Vec<*mut T> {
    if list.is_null() {
        return Vec::new();
    }
    // SAFETY: the caller's contract; the iterator is destroyed after its last use.
    unsafe {
        let iterator = sys::slurm_list_iterator_create(list.cast());
        let items = std::iter::repeat_with(|| sys::slurm_list_next(iterator).cast::<T>());
        let items = items.take_while(|item| !item.is_null()).collect();
        sys::slurm_list_iterator_destroy(iterator);
        items
    }
}
