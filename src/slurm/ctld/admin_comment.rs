//! The `AdminComment` of a submission or an update. Slurm refuses a user who tries to set it.

use std::cell::RefCell;
use std::ffi::c_void;

use crate::job::Fields;
use crate::slurm::{request, sys, text, unpack};

/// What [`AdminComment::set`] last put into an update on this thread, and what was there before.
struct Written {
    address: usize,
    text: String,
    given: Option<String>,
}

thread_local!(static WRITTEN: RefCell<Option<Written>> = const { RefCell::new(None) });

pub struct AdminComment<'a> {
    desc: &'a mut sys::job_desc_msg_t,
    /// The job that an update is for; null for a submission.
    record: *mut c_void,
}

impl AdminComment<'_> {
    /// `None` if there is no request.
    ///
    /// # Safety
    /// The arguments are those of a job_submit hook, which outlasts the result.
    pub unsafe fn new(desc: *mut sys::job_desc_msg_t, record: *mut c_void) -> Option<Self> {
        // SAFETY: the caller's contract.
        let comment = Self { desc: unsafe { desc.as_mut() }?, record };
        // Slurm passes one request for all the tasks of an array, whose comments may differ.
        let is_ours = |written: &Written| {
            comment.desc.admin_comment.addr() == written.address
                && comment.given().as_ref() == Some(&written.text)
        };
        if let Some(written) = WRITTEN.take().filter(is_ours) {
            // SAFETY: the string is from Slurm's allocator.
            unsafe { text::replace(&mut comment.desc.admin_comment, written.given.as_deref()) };
        }
        Some(comment)
    }

    /// The comment in the request.
    pub fn given(&self) -> Option<String> {
        // SAFETY: the string is the request's.
        unsafe { text::read(self.desc.admin_comment) }.map(Into::into)
    }

    /// Whose job a submission is. `None` for an update.
    pub fn new_owner(&self) -> Option<u32> {
        self.record.is_null().then_some(self.desc.user_id)
    }

    /// The owner and the comment of the job that an update is for.
    pub fn queued(&self) -> Option<(u32, String)> {
        // SAFETY: slurmctld holds the job's write lock during an update, and unpacked `info`.
        unsafe {
            let read = |info: &sys::slurm_job_info_t| {
                (info.user_id, text::read(info.admin_comment).unwrap_or_default().into_owned())
            };
            (!self.record.is_null()).then(|| unpack::queued_job(self.record, read))?
        }
    }

    /// The fields that an update names. `EndTime` counts as the time limit.
    pub fn updated_fields(&mut self) -> Fields {
        // SAFETY: slurmctld filled in the request.
        let named = unsafe { request::fields_set(self.desc) };
        if self.desc.end_time == 0 { named } else { named | crate::job::Field::TimeLimit }
    }

    pub fn set(&mut self, comment: String) {
        let given = self.given();
        // SAFETY: the request's strings are from Slurm's allocator.
        unsafe { text::replace(&mut self.desc.admin_comment, Some(&comment)) };
        if !self.record.is_null() {
            WRITTEN.set(Some(Written { address: self.desc.admin_comment.addr(), text: comment, given }));
        }
    }
}
