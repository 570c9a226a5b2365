//! The job_submit role, in slurmctld.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use crate::controller;
use crate::policy::Outcome;
use crate::slurm::ctld::{self, Call};
use crate::slurm::log::guard;
use crate::slurm::sys;

/// Never fails, since that would stop the daemon. Slurm's clients call it too, for cli_filter.
#[unsafe(no_mangle)]
pub extern "C" fn init() -> c_int {
    if ctld::is_host() {
        guard("init", controller::start);
    }
    0
}

/// Called when a reconfigure changes `JobSubmitPlugins`, up to 23.02. It is not called at shutdown.
#[unsafe(no_mangle)]
pub extern "C" fn fini() -> c_int {
    controller::pause();
    0
}

/// # Safety
/// `desc` and `message` are null or valid, and ours alone until we return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn job_submit(
    desc: *mut sys::job_desc_msg_t,
    sender: u32,
    message: *mut *mut c_char,
) -> c_int {
    // SAFETY: the caller's contract.
    answer(unsafe { Call::new(desc, null_mut(), sender, message) })
}

/// # Safety
/// As for [`job_submit`], and `job` is the record of the job to be updated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn job_modify(
    desc: *mut sys::job_desc_msg_t,
    job: *mut c_void,
    sender: u32,
    message: *mut *mut c_char,
) -> c_int {
    // SAFETY: the caller's contract.
    answer((!job.is_null()).then(|| unsafe { Call::new(desc, job, sender, message) }).flatten())
}

fn answer(call: Option<Call>) -> c_int {
    ctld::return_code(call.map_or(Outcome::Accept, |mut call| {
        guard("the job_submit hook", || controller::judge(&mut call))
            .or_else(|| guard("the job_submit hook", || controller::give_up(&mut call)))
            .unwrap_or(controller::FAILED)
    }))
}
