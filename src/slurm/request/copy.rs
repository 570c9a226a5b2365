//! slurmctld's copy of a queued job, as a request.
//!
//! Nothing else gives the sizes as they were asked for. But Slurm reads the job's script and environment
//! from `StateSaveLocation` for the copy, under its locks. So the copy is made on a thread to which both
//! files seem blank.

use std::ffi::c_void;
use std::ptr::{self, from_mut};

use once_cell::sync::Lazy;

use crate::os::diskless::Diskless;
use crate::slurm::{log, sys};

static THREAD: Lazy<Option<Diskless>> = Lazy::new(|| {
    let warn = |error| {
        log::error(format_args!(
            "each update will read its job's script and environment, as a thread cannot be kept from the disks: {error}"
        ));
    };
    Diskless::start("gresgate-copy").map_err(warn).ok()
});

/// Has `read` look at the copy. A batch job's script is not null there, but it is blank.
///
/// # Safety
/// `record` is a job of slurmctld's, and this thread holds the lock on the jobs.
pub unsafe fn with_copy<T>(record: *mut c_void, read: impl FnOnce(&sys::job_desc_msg_t) -> T) -> T {
    // SAFETY: the caller's contract.
    unsafe { with_whole_copy(record, false, read) }
}

/// With `reads_disk`, the copy has the real script and environment.
///
/// # Safety
/// As for [`with_copy`].
pub unsafe fn with_whole_copy<T>(
    record: *mut c_void,
    reads_disk: bool,
    read: impl FnOnce(&sys::job_desc_msg_t) -> T,
) -> T {
    let record = record.expose_provenance();
    // SAFETY: the caller's contract. This thread keeps its locks until the other is done.
    let make = move || unsafe {
        sys::copy_job_record_to_job_desc(ptr::with_exposed_provenance_mut(record)).expose_provenance()
    };
    let address = THREAD.as_ref().filter(|_| !reads_disk).map_or_else(make, |thread| thread.run(make));
    // SAFETY: the copy is ours. Its environment is one block, which the first string points to.
    unsafe {
        let copy = ptr::with_exposed_provenance_mut::<sys::job_desc_msg_t>(address).as_mut();
        let copy = copy.expect("slurmctld made no copy of the job");
        let found = read(copy);
        if !copy.environment.is_null() {
            sys::slurm_xfree(copy.environment.cast());
            sys::slurm_xfree(from_mut(&mut copy.environment).cast());
        }
        copy.env_size = 0;
        sys::slurm_free_job_desc_msg(copy);
        found
    }
}
