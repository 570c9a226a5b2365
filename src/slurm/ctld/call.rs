//! One call of `job_submit` or `job_modify`.

use std::ffi::{c_char, c_int, c_void};

use super::layout;
use crate::cluster::Reservation;
use crate::job::{Fields, Job, Submission};
use crate::policy::{Code, Outcome, Shortcut};
use crate::slurm::query::{Nodes, Partitions};
use crate::slurm::request::Frozen;
use crate::slurm::{nearby, release, request, sys, text};

/// A request that slurmctld has lent us. Its locks are held for as long as this lives.
pub struct Call<'a> {
    desc: &'a mut sys::job_desc_msg_t,
    /// The job that an update is for; null for a submission.
    record: *mut c_void,
    message: Option<&'a mut *mut c_char>,
    /// Who sent the request.
    pub sender: u32,
}

impl Call<'_> {
    /// `None` if there is no request.
    ///
    /// # Safety
    /// The arguments are those of a hook, which outlasts the result. `record` is null in `job_submit`.
    #[inline]
    pub unsafe fn new(
        desc: *mut sys::job_desc_msg_t,
        record: *mut c_void,
        sender: u32,
        message: *mut *mut c_char,
    ) -> Option<Self> {
        // Before 23.02 `job_modify` has no such argument, and the register holds anything.
        let has_message = record.is_null() || release::UPDATES_HAVE_A_MESSAGE;
        // SAFETY: the caller's contract.
        unsafe {
            let message = if has_message { message.as_mut() } else { None };
            Some(Self { desc: desc.as_mut()?, record, message, sender })
        }
    }

    pub fn is_update(&self) -> bool {
        !self.record.is_null()
    }

    #[inline]
    pub fn submission(&mut self) -> Submission {
        // SAFETY: slurmctld filled in the request, and holds its locks.
        unsafe {
            if self.is_update() {
                request::update(self.desc, self.record)
            } else {
                request::submission(self.desc)
            }
        }
    }

    /// `None` for a request with too much text.
    #[inline(always)]
    pub fn freeze(&self) -> Option<Frozen> {
        // SAFETY: slurmctld filled in the request.
        unsafe { Frozen::of(self.desc) }
    }

    /// Whether `shortcut` accepts this submission, of which `copy` is a copy. Only then is it rewritten.
    #[inline(always)]
    pub fn settle(&mut self, shortcut: &Shortcut, copy: &Frozen) -> bool {
        // SAFETY: the request's strings are from Slurm's allocator.
        unsafe { copy.settle(self.desc, shortcut) }
    }

    /// Puts the `changed` fields of `rewritten` into the request.
    #[inline]
    pub fn rewrite(&mut self, submission: &Submission, rewritten: &Job, changed: Fields) {
        // SAFETY: the request's strings are from Slurm's allocator.
        unsafe { request::write_back(self.desc, submission, rewritten, changed) }
    }

    /// Adds lines for the user to those of earlier plugins. False where Slurm has no way to pass them.
    pub fn tell(&mut self, lines: &str) -> bool {
        let Some(slot) = self.message.as_deref_mut() else { return false };
        // SAFETY: the slot is null or holds a string from Slurm's allocator, which we copy first.
        unsafe {
            let earlier = text::read(*slot).filter(|earlier| !earlier.is_empty());
            let joined = earlier.map(|earlier| format!("{}\n{lines}", earlier.trim_end_matches('\n')));
            text::replace(slot, Some(joined.as_deref().unwrap_or(lines)));
        }
        true
    }

    /// The nodes, partitions and reservations as RPCs would give them, but for what is allocated.
    pub fn layout(&self) -> Option<(Nodes, Partitions, Vec<Reservation>)> {
        // SAFETY: a hook runs under locks on the configuration, the nodes and the partitions.
        unsafe { layout::read() }
    }
}

/// What the hook returns. Call it last: it also clears `errno`, which would fail an accepted update.
#[inline(always)]
pub fn return_code(outcome: Outcome) -> c_int {
    nearby::clear_errno();
    match outcome {
        Outcome::Accept => 0,
        Outcome::Retry => libc::EAGAIN,
        Outcome::Reject(code) => error_number(code) as c_int,
    }
}

fn error_number(code: Code) -> u32 {
    match code {
        Code::Access => sys::ESLURM_ACCESS_DENIED,
        Code::Gres => sys::ESLURM_INVALID_GRES,
        Code::Nodes => sys::ESLURM_INVALID_NODE_COUNT,
        Code::Tasks => sys::ESLURM_BAD_TASK_COUNT,
        Code::Cpus => sys::ESLURM_INVALID_CPU_COUNT,
        Code::Memory => sys::ESLURM_INVALID_TASK_MEMORY,
        Code::Time => sys::ESLURM_INVALID_TIME_LIMIT,
        Code::Partition => sys::ESLURM_INVALID_PARTITION_NAME,
        Code::Account => sys::ESLURM_INVALID_ACCOUNT,
        Code::Qos => sys::ESLURM_INVALID_QOS,
        Code::Licenses => sys::ESLURM_INVALID_LICENSES,
        Code::Constraint => sys::ESLURM_INVALID_FEATURE,
        Code::Unavailable => sys::ESLURM_REQUESTED_NODE_CONFIG_UNAVAILABLE,
    }
}
