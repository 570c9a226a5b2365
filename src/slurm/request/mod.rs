//! A job's request as Slurm holds it: read into a [`Job`], and written back.

mod amend;
#[cfg(test)]
mod corpus;
mod options;
mod queued;
mod raw;
mod read;
mod tres;
mod write;
#[cfg(test)]
mod write_tests;

use std::cell::Cell;
use std::ffi::c_void;

pub use options::Options;
pub use queued::listed;
pub use write::write_back;

use self::raw::{Numbers, Strings};
use super::{release, sys};
use crate::job::{Field, Fields, Job, Keeps, Submission, Update};

const KEEPS: Keeps = if release::UPDATES_KEEP_OTHER_TYPES {
    Keeps::OtherModels
} else if release::UPDATES_KEEP_LAST_GRES {
    Keeps::AllIfNoGres
} else {
    Keeps::Nothing
};

/// A new job. It is not marked as privileged.
///
/// # Safety
/// Each string of `desc` is null or ends in NUL.
pub unsafe fn submission(desc: &sys::job_desc_msg_t) -> Submission {
    // SAFETY: the caller's contract.
    unsafe { submitted(&Numbers::of(desc), &raw::strings(desc)) }
}

/// # Safety
/// Each string is null or ends in NUL.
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

fn take_all_listed_nodes(job: &mut Job) {
    if release::TAKES_ALL_LISTED_NODES && job.required_nodes.is_some() && job.max_nodes.is_none() {
        let listed = u32::try_from(job.listed_nodes()).ok();
        if listed > job.min_nodes.or(Some(1)) {
            job.rewrite(Field::MinNodes, |job| job.min_nodes = listed);
        }
    }
}
