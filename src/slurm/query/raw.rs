//! Copies arrays, strings and lists out of Slurm's messages.

use std::ffi::c_char;
use std::ops::Range;

use crate::cluster::Text;
use crate::slurm::{sys, text};

/// # Safety
/// `first` is null, or points to `count` values that stay unchanged for `'a`.
pub unsafe fn array<'a, T>(first: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller's contract.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count as usize) } }
}

/// A copy of a string of Slurm's; empty for null.
///
/// # Safety
/// `string` is null or ends in NUL.
pub unsafe fn copy(string: *const c_char) -> Text {
    // SAFETY: the caller's contract.
    unsafe { text::read(string) }.map(Text::from).unwrap_or_default()
}

/// The names in a list with commas.
///
/// # Safety
/// `list` is null or ends in NUL.
pub unsafe fn names(list: *const c_char) -> Vec<Text> {
    // SAFETY: the caller's contract.
    unsafe { copy(list) }.split(',').filter(|name| !name.is_empty()).map(Text::from).collect()
}

/// The positions in a `node_inx`.
///
/// # Safety
/// `pair` is null, or points to pairs of a first and a last position, and then -1.
pub unsafe fn node_ranges(mut pair: *const i32) -> Vec<Range<usize>> {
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
pub unsafe fn list_items<T>(list: *mut std::ffi::c_void) -> Vec<*mut T> {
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
