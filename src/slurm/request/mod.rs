//! A job's request as Slurm holds it: read into a [`Job`], and written back.

mod amend;
#[cfg(test)]
mod corpus;
mod frozen;
mod options;
mod plain;
mod queued;
mod raw;
mod read;
#[cfg(test)]
mod shortcut_tests;
mod tres;
mod write;

use std::cell::Cell;
use std::ffi::c_void;

pub use frozen::Frozen;
pub use options::Options;
pub use queued::listed;
pub use write::write_back;

use self::raw::{Numbers, Strings};
use super::sys;
use crate::job::{Field, Fields, Job, Keeps, Submission, Update};

/// Seen on 22.05.8 and 24.11.5. The source of 26.05 reads like 24.11's, but 26.05.5 keeps nothing.
const KEEPS: Keeps = match sys::SLURM_VERSION_NUMBER {
    ..0x17_02_00 => Keeps::OtherModels,
    0x17_02_00..0x1a_05_05 => Keeps::AllIfNoGres,
    _ => Keeps::Nothing,
};

/// A new job. It is not marked as privileged.
///
/// # Safety
/// Each string of `desc` is null or ends in NUL.
#[inline]
pub unsafe fn submission(desc: &sys::job_desc_msg_t) -> Submission {
    // SAFETY: the caller's contract.
    unsafe { submitted(&Numbers::of(desc), &raw::strings(desc)) }
}

/// # Safety
/// Each string is null or ends in NUL.
#[inline]
unsafe fn submitted(numbers: &Numbers, strings: &Strings) -> Submission {
    // SAFETY: the caller's contract.
    let mut job = unsafe { read::from_parts(numbers, strings) };
    read::mark_derived_tasks(&mut job, numbers);
    take_all_listed_nodes(&mut job);
    if let Some(component) = job.component {
        job.interactive = whole_job_is_interactive(component, job.interactive);
    }
    Submission { job, update: None, privileged: false }
}

/// Only the first component of a heterogeneous job has the script. The others follow on its thread.
#[cold]
fn whole_job_is_interactive(component: u32, lacks_script: bool) -> bool {
    thread_local!(static INTERACTIVE: Cell<bool> = const { Cell::new(false) });
    if component == 0 {
        INTERACTIVE.set(lacks_script);
    }
    INTERACTIVE.get()
}

/// A queued job as `desc` would leave it. It is not marked as privileged.
///
/// # Safety
/// As for [`write_back`]; `record` is the job that slurmctld passed to `job_modify`, during that call.
pub unsafe fn update(desc: &mut sys::job_desc_msg_t, record: *mut c_void) -> Submission {
    // SAFETY: the caller's contract.
    let (mut update, change) = unsafe {
        amend::restore(desc);
        (queued::read(record, desc), read::job(desc))
    };
    let named: Fields = Fields::all().iter().filter(|&field| change.has(field)).collect();
    // Slurm does not store a new task ratio, and `write_back` keeps it from using one.
    update.sets = (named | read::emptied(desc)) - Field::TasksPerGpu;
    (update.snags, update.keeps) = (read::snags(desc) | update.snags, KEEPS);
    let job = merged(&update, &change);
    Submission { job, update: Some(Box::new(update)), privileged: false }
}

fn merged(Update { old, sets, .. }: &Update, change: &Job) -> Job {
    let mut job = old.clone();
    job.merge(change, *sets);
    if sets.contains(Field::RequiredNodes) {
        take_all_listed_nodes(&mut job);
    }
    job
}

/// Slurm 22.05 gives a job every node of `-w`. Later releases pick from a list that is too long.
#[inline]
fn take_all_listed_nodes(job: &mut Job) {
    if cfg!(not(slurm_since = "23.02")) && job.required_nodes.is_some() && job.max_nodes.is_none() {
        let listed = u32::try_from(job.listed_nodes()).ok();
        if listed > job.min_nodes.or(Some(1)) {
            job.rewrite(Field::MinNodes, |job| job.min_nodes = listed);
        }
    }
}
