//! Lets a job go on that waits in the controller's prolog, or stops it.
//!
//! All of this takes slurmctld's locks, so it is for our own threads and never for a hook.

use std::ffi::c_int;
use std::sync::OnceLock;

use nix::errno::Errno;

use crate::slurm::query::describe;
use crate::slurm::release::abi;
use crate::slurm::{sys, text};

/// A script's exit code 1, as `wait` reports it.
const FAILED: c_int = 1 << 8;

static CALLBACK: OnceLock<unsafe extern "C" fn(c_int, u32, bool)> = OnceLock::new();

/// Why slurmctld did not do what was asked.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{}", describe(self.0))]
pub struct Refused(c_int);

impl Refused {
    /// The controller never saw the request, or was not ready for it.
    pub fn may_pass(self) -> bool {
        !(sys::ESLURM_INVALID_PARTITION_NAME..3000).contains(&(self.0 as _))
            || self.0 == sys::ESLURM_IN_STANDBY_MODE as c_int
    }
}

/// # Safety
/// `callbacks` is null, or what slurmctld passed to `prep_p_register_callbacks`.
pub unsafe fn register(callbacks: *const sys::prep_callbacks) {
    // SAFETY: the caller's contract.
    if let Some(done) = unsafe { callbacks.as_ref() }.and_then(|callbacks| callbacks.prolog_done) {
        CALLBACK.get_or_init(|| done);
    }
}

/// Ends the wait. A job that still has its nodes then runs.
pub fn succeed(job: u32) {
    finish(job, 0);
}

/// Ends the wait. Slurm requeues the job without a hold if it can, and else kills it.
pub fn fail(job: u32) {
    finish(job, FAILED);
}

fn finish(job: u32, status: c_int) {
    // SAFETY: the function takes numbers, and looks the job up under its own locks.
    unsafe {
        match CALLBACK.get() {
            Some(done) => done(status, job, false),
            None => sys::prep_prolog_slurmctld_callback(status, job, false),
        }
    }
}

/// Puts a running job back in the queue, under a hold that its owner can release. Any other job stays as it is.
pub fn requeue_held(job: u32) -> Result<(), Refused> {
    let flags = sys::JOB_REQUEUE_HOLD as u32 | sys::JOB_RUNNING;
    // SAFETY: the call takes numbers.
    checked(|| unsafe { sys::slurm_requeue(abi::job_argument(job), flags) })
}

/// As `scontrol uhold`.
pub fn hold_for_owner(job: u32) -> Result<(), Refused> {
    update(job, false, |desc| (desc.priority, desc.alloc_sid) = (0, sys::ALLOC_SID_USER_HOLD))
}

/// Shows `message` on the terminal of srun or salloc.
pub fn notify(job: u32, message: &str) -> Result<(), Refused> {
    let message = text::c_string(message);
    // SAFETY: the string ends in NUL, and is only read.
    checked(|| unsafe { sys::slurm_notify_job(abi::job_argument(job), message.as_ptr().cast_mut()) })
}

pub fn set_admin_comment(job: u32, comment: &str) -> Result<(), Refused> {
    let comment = text::c_string(comment);
    update(job, false, |desc| desc.admin_comment = comment.as_ptr().cast_mut())
}

/// With `components`, `job` leads a heterogeneous job, and all of that changes.
pub fn set_requeue(job: u32, components: bool, allowed: bool) -> Result<(), Refused> {
    update(job, components, |desc| desc.requeue = allowed.into())
}

/// Lifts the two minutes that a requeued job must wait, for its nodes to forget a run that never was.
pub fn make_eligible(job: u32) -> Result<(), Refused> {
    update(job, false, |desc| desc.begin_time = jiff::Timestamp::now().as_second())
}

/// `fill` may put in pointers to strings that outlive this call.
fn update(job: u32, components: bool, fill: impl FnOnce(&mut sys::job_desc_msg_t)) -> Result<(), Refused> {
    let (mut desc, name) = (sys::job_desc_msg_t::default(), text::c_string(&job.to_string()));
    // SAFETY: `desc` is valid, and Slurm only reads the strings in it.
    checked(|| unsafe {
        sys::slurm_init_job_desc_msg(&raw mut desc);
        // As text, the id of an array's last task would stand for the whole array.
        if components {
            desc.job_id_str = name.as_ptr().cast_mut();
        } else {
            abi::set_job_id(&mut desc, job);
        }
        fill(&mut desc);
        // Only an array has an answer for each task.
        let mut answers = std::ptr::null_mut();
        if components {
            sys::slurm_update_job2(&raw mut desc, &raw mut answers)
        } else {
            sys::slurm_update_job(&raw mut desc)
        }
    })
}

fn checked(call: impl FnOnce() -> c_int) -> Result<(), Refused> {
    Errno::clear();
    match call() {
        0 => Ok(()),
        -1 => Err(Refused(Errno::last_raw())),
        code => Err(Refused(code)),
    }
}
