//! The cluster's layout without an RPC: slurmctld packs its answers, and its library unpacks them.

use std::ffi::{c_char, c_void};
use std::ptr;

use super::reservations;
use crate::cluster::Reservation;
use crate::slurm::query::{Nodes, Partitions};
use crate::slurm::{symbol, sys};

/// The answers that we read, by their numbers in the wire protocol.
#[derive(Clone, Copy)]
enum Kind {
    Nodes = 2008,
    Partitions = 2010,
    Reservations = 2025,
}

/// The wire protocol of 22.05 is 38, and each major release adds one.
const PROTOCOL: u16 = (38
    + cfg!(slurm_since = "23.02") as u16
    + cfg!(slurm_since = "23.11") as u16
    + cfg!(slurm_since = "24.05") as u16
    + cfg!(slurm_since = "24.11") as u16
    + cfg!(slurm_since = "25.05") as u16
    + cfg!(slurm_since = "25.11") as u16
    + cfg!(slurm_since = "26.05") as u16)
    << 8;

const SHOW_ALL: u16 = sys::SHOW_ALL as u16;
const ROOT: u32 = 0;

/// # Safety
/// This thread holds slurmctld's locks on the configuration, the nodes and the partitions.
pub(super) unsafe fn layout() -> Option<(Nodes, Partitions, Vec<Reservation>)> {
    // SAFETY: the caller's contract; each message unpacks to the type that reads it.
    unsafe {
        Some((
            Nodes::from_raw(message(Kind::Nodes)?.cast()),
            Partitions::from_raw(message(Kind::Partitions)?.cast()),
            reservations::from_raw(message(Kind::Reservations)?.cast()),
        ))
    }
}

/// # Safety
/// As for [`layout`].
unsafe fn message(kind: Kind) -> Option<*mut c_void> {
    if !symbol::exists(c"unpack_msg") {
        return None;
    }
    let mut envelope = Envelope([0; _]);
    // SAFETY: the envelope is larger than Slurm's. The buffer takes the bytes, and is freed once.
    unsafe {
        sys::slurm_msg_t_init((&raw mut envelope).cast());
        envelope.address(kind as u16)?;
        let before = envelope.clone();
        let bytes = pack(kind);
        let buffer = sys::slurm_create_buf(bytes, sys::slurm_xsize(bytes.cast()) as u32);
        if buffer.is_null() {
            return None;
        }
        let failed = sys::unpack_msg((&raw mut envelope).cast(), buffer) != 0;
        sys::slurm_free_buf(buffer);
        envelope.new_pointer(&before).filter(|_| !failed)
    }
}

#[cfg(slurm_since = "24.05")]
unsafe fn pack(kind: Kind) -> *mut c_char {
    // SAFETY: the contract of `message`; the buffer is ours to take apart.
    unsafe {
        let mut buffer = match kind {
            Kind::Nodes => sys::pack_all_nodes(SHOW_ALL, ROOT, PROTOCOL),
            Kind::Partitions => sys::pack_all_part(SHOW_ALL, ROOT, PROTOCOL),
            Kind::Reservations => sys::show_resv(ROOT, PROTOCOL),
        };
        let by_address = symbol::exists(c"xfer_buf_data_ptr");
        if by_address { sys::xfer_buf_data_ptr(&mut buffer) } else { sys::xfer_buf_data(buffer) }.cast()
    }
}

#[cfg(not(slurm_since = "24.05"))]
unsafe fn pack(kind: Kind) -> *mut c_char {
    let (mut bytes, mut size) = (ptr::null_mut(), 0);
    // SAFETY: the contract of `message`; both variables are valid for the call.
    unsafe {
        match kind {
            Kind::Nodes => sys::pack_all_node(&mut bytes, &mut size, SHOW_ALL, ROOT, PROTOCOL),
            Kind::Partitions => sys::pack_all_part(&mut bytes, &mut size, SHOW_ALL, ROOT, PROTOCOL),
            Kind::Reservations => sys::show_resv(&mut bytes, &mut size, ROOT, PROTOCOL),
        }
    }
    bytes
}

/// Room for a `slurm_msg_t`, ten times over. That struct is private and even minor releases change
/// it, so no offset is assumed: the fields are found by what Slurm itself writes, and if that is
/// not just as expected the caller does without.
#[derive(Clone)]
#[repr(C, align(16))]
struct Envelope([u8; 8192]);

impl Envelope {
    /// Sets the message's kind and protocol, the only two 16-bit neighbours that start as "no value".
    fn address(&mut self, kind: u16) -> Option<()> {
        let unset = (sys::NO_VAL16 as u16).to_ne_bytes();
        let (fields, _) = self.0.as_chunks_mut::<2>();
        let at = only((1..fields.len()).filter(|&at| fields[at - 1..=at] == [unset; 2]))?;
        fields[at - 1..=at].copy_from_slice(&[kind.to_ne_bytes(), PROTOCOL.to_ne_bytes()]);
        Some(())
    }

    /// The unpacked message: the only word that has changed, and that was null before.
    fn new_pointer(&self, before: &Self) -> Option<*mut c_void> {
        let (was, is) = only(before.words().zip(self.words()).filter(|(was, is)| was != is))?;
        (was == 0).then(|| ptr::with_exposed_provenance_mut(is))
    }

    fn words(&self) -> impl Iterator<Item = usize> {
        self.0.as_chunks().0.iter().copied().map(usize::from_ne_bytes)
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_unset(fields: &[usize]) -> Envelope {
        let mut envelope = Envelope([0; _]);
        fields.iter().for_each(|&at| envelope.0.as_chunks_mut().0[at] = 0xfffe_u16.to_ne_bytes());
        envelope
    }

    #[test]
    fn an_unexpected_envelope_is_left_alone() {
        assert!(with_unset(&[3, 9, 10]).address(1).is_some());
        for unset in [&[][..], &[3, 9], &[3, 4, 5], &[3, 4, 9, 10]] {
            assert!(with_unset(unset).address(1).is_none(), "{unset:?}");
        }
    }

    #[test]
    fn only_a_single_new_word_is_taken_for_the_message() {
        let before = with_unset(&[0]);
        assert!(with_unset(&[0, 8]).new_pointer(&before).is_some());
        for after in [&[0][..], &[0, 1], &[0, 8, 16]] {
            assert!(with_unset(after).new_pointer(&before).is_none(), "{after:?}");
        }
    }
}
