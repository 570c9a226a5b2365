//! A small copy of a submission, from which its record is made later.

use std::ffi::CStr;
use std::ptr::null_mut;

use super::raw::{Numbers, SLOTS, Slot, strings};
use crate::job::Submission;
use crate::slurm::sys;

/// The room for a request's strings, each with its NUL.
const ROOM: usize = 255;

pub struct Frozen {
    pub(super) numbers: Numbers,
    /// A bit for each [`Slot`] that is not null.
    pub(super) present: u32,
    /// Where each string starts in `bytes`, and its length.
    spans: [[u8; 2]; SLOTS],
    bytes: [u8; ROOM],
}

impl Frozen {
    /// `None` for a request with too much text.
    ///
    /// # Safety
    /// Each string of `desc` is null or ends in NUL.
    #[inline(always)]
    pub unsafe fn of(desc: &sys::job_desc_msg_t) -> Option<Self> {
        let strings = strings(desc);
        // No branch for each slot: the hook runs with a cold predictor.
        let present = strings.iter().rev().fold(0, |bits, string| bits << 1 | u32::from(!string.is_null()));
        let mut frozen =
            Self { numbers: Numbers::of(desc), present, spans: [[0; 2]; SLOTS], bytes: [0; ROOM] };
        let (mut left, mut used) = (present, 0);
        while left != 0 {
            let slot = left.trailing_zeros() as usize;
            // SAFETY: the caller's contract, and it is not null.
            let text = unsafe { CStr::from_ptr(*strings.get(slot)?) }.to_bytes_with_nul();
            frozen.bytes.get_mut(used..used + text.len())?.copy_from_slice(text);
            frozen.spans[slot] = [used as u8, text.len() as u8 - 1];
            (left, used) = (left & (left - 1), used + text.len());
        }
        Some(frozen)
    }

    /// Empty for a null string too.
    #[inline(always)]
    pub(super) fn text(&self, slot: usize) -> &[u8] {
        let [start, len] = self.spans.get(slot).copied().unwrap_or_default().map(usize::from);
        self.bytes.get(start..start + len).unwrap_or_default()
    }

    #[inline(always)]
    pub(super) fn has(&self, slot: Slot) -> bool {
        self.spans[slot as usize][1] > 0
    }

    /// The submission as the hook would have read it. It is not marked as privileged.
    pub fn thaw(&self) -> Submission {
        let strings = std::array::from_fn(|slot| match self.present >> slot & 1 {
            0 => null_mut(),
            _ => self.bytes[usize::from(self.spans[slot][0])..].as_ptr().cast_mut().cast(),
        });
        // SAFETY: each string was copied with its NUL.
        unsafe { super::submitted(&self.numbers, &strings) }
    }
}
