//! Reads a queued job, through the public structs that slurmctld can fill from its record.

use std::ffi::c_void;
use std::ptr::{NonNull, from_mut, null_mut};

use super::read::{self, CPUS_SET, NO_VAL, NO_VAL16};
use crate::cluster::Text;
use crate::gres;
use crate::job::{Field, Job, Update, UpdateHazard, UpdateHazards};
use crate::slurm::release::abi;
use crate::slurm::{sys, text, unpack};

/// The job as it stands, before `change`.
///
/// # Safety
/// `record` is the job that slurmctld passed to `job_modify`, during that call.
pub unsafe fn read(record: *mut c_void, change: &sys::job_desc_msg_t) -> Update {
    // SAFETY: the caller's contract. slurmctld holds the job's write lock, and the copy is ours.
    unsafe {
        let copy = NonNull::new(sys::copy_job_record_to_job_desc(record));
        let copy = copy.expect("slurmctld made no copy of the job").as_mut();
        let mut old = read::job(copy);
        old.component = None;
        if unpack::queued_job(record, |info| complete(&mut old, info)).is_none() {
            old.tasks_per_gpu = read::small_count(tasks_per_gpu(record));
        }
        mark_defaults(&mut old, copy);
        let job_id = abi::job_id(copy);
        let placed = copy.task_dist & sys::SLURM_DIST_STATE_BASE == sys::SLURM_DIST_ARBITRARY;
        let hazards = if placed && change.min_nodes != NO_VAL {
            UpdateHazard::Size.into()
        } else {
            UpdateHazards::empty()
        };
        free(copy);
        let pending = sys::job_alloc_info_ptr(0, record) == sys::ESLURM_JOB_PENDING as i32;
        Update { job_id, old, pending, hazards, ..Update::default() }
    }
}

/// Adds what the copy lacks. The listing cannot replace it, since it shows guesses for sizes not given.
///
/// # Safety
/// Slurm unpacked `info`.
unsafe fn complete(job: &mut Job, info: &sys::slurm_job_info_t) {
    // SAFETY: Slurm unpacked `info`.
    let (waiting_tasks, qos) = unsafe { (text::read(info.array_task_str), text::read(info.qos)) };
    job.tasks_per_gpu = read::small_count(info.ntasks_per_tres);
    job.component = (info.het_job_id != 0).then_some(info.het_job_offset);
    let own_task = (info.array_task_id != NO_VAL).then(|| info.array_task_id.to_string().into());
    job.array = waiting_tasks.map(Text::from).or(own_task);
    // Of a list, the copy has only the first.
    if let Some(list) = qos.filter(|qos| qos.contains(',')) {
        job.qos = Some(list.to_ascii_lowercase().into());
    }
}

/// `--ntasks-per-gpu` from the answer for salloc. A last resort: from 23.02 slurmctld asks the name
/// service for that answer, and would hang with it under its locks.
unsafe fn tasks_per_gpu(record: *mut c_void) -> u16 {
    // SAFETY: `record` is a job that slurmctld has locked, and the answer is ours.
    unsafe {
        let answer = sys::build_alloc_msg(record, 0, null_mut());
        let Some(answer) = answer.as_mut() else { return NO_VAL16 };
        // For a job from another cluster, this points at slurmctld's own record.
        answer.working_cluster_rec = null_mut();
        let ratio = answer.ntasks_per_tres;
        sys::slurm_free_resource_allocation_response_msg(answer);
        ratio
    }
}

unsafe fn free(copy: &mut sys::job_desc_msg_t) {
    // SAFETY: the copy is ours. Its environment is one block, which the first string points to.
    unsafe {
        if !copy.environment.is_null() {
            sys::slurm_xfree(copy.environment.cast());
            sys::slurm_xfree(from_mut(&mut copy.environment).cast());
        }
        copy.env_size = 0;
        sys::slurm_free_job_desc_msg(copy);
    }
}

/// A record holds a value for nearly everything, and flags for a few that the user left out.
fn mark_defaults(job: &mut Job, copy: &sys::job_desc_msg_t) {
    let flagged = |flag: u64| copy.bitflags & flag != 0;
    job.cpus_per_task = job.cpus_per_task.filter(|&cpus| cpus > 1 || flagged(CPUS_SET));
    job.cpus_per_node = job.cpus_per_node.filter(|&cpus| cpus > 1);
    job.nice = job.nice.filter(|&nice| nice != 0);
    if flagged(abi::IMPLICIT_MAX_NODES) {
        job.max_nodes = None;
    }
    for (field, is_default) in [
        (Field::Partitions, flagged(sys::JOB_PART_ASSIGNED as u64)),
        (Field::Account, flagged(sys::USE_DEFAULT_ACCT as u64)),
        (Field::Qos, flagged(sys::USE_DEFAULT_QOS as u64)),
        (Field::Wckey, flagged(sys::USE_DEFAULT_WCKEY as u64)),
        (Field::Memory, !flagged(sys::JOB_MEM_SET as u64)),
        (Field::MinNodes, job.min_nodes == Some(1) && job.max_nodes.is_none()),
    ] {
        if is_default && job.has(field) {
            job.defaulted |= field;
        }
    }
}

/// The request of a pending job in a listing of the queue, as far as its size goes.
///
/// # Safety
/// Slurm unpacked `info`.
pub unsafe fn listed(info: &sys::slurm_job_info_t) -> Job {
    // SAFETY: the caller's contract. `desc` only borrows the strings, and is not freed.
    unsafe {
        // `num_nodes` is only slurmctld's guess.
        let totals = text::read(info.tres_req_str).unwrap_or_default();
        let nodes = gres::items(&totals).flatten().find(|item| item.name == "node").map(|item| item.count);
        let mut desc = sys::job_desc_msg_t::default();
        sys::slurm_init_job_desc_msg(&mut desc);
        (desc.user_id, desc.group_id, desc.bitflags) = (info.user_id, info.group_id, info.bitflags);
        (desc.partition, desc.features, desc.reservation) = (info.partition, info.features, info.resv_name);
        (desc.req_nodes, desc.exc_nodes) = (info.req_nodes, info.exc_nodes);
        (desc.tres_per_job, desc.tres_per_node) = (info.tres_per_job, info.tres_per_node);
        (desc.tres_per_socket, desc.tres_per_task) = (info.tres_per_socket, info.tres_per_task);
        (desc.cpus_per_tres, desc.mem_per_tres) = (info.cpus_per_tres, info.mem_per_tres);
        desc.min_nodes = nodes.and_then(|nodes| nodes.try_into().ok()).unwrap_or(info.num_nodes);
        (desc.max_nodes, desc.num_tasks, desc.min_cpus) = (info.max_nodes, info.num_tasks, info.num_cpus);
        (desc.ntasks_per_node, desc.ntasks_per_tres) = (info.ntasks_per_node, info.ntasks_per_tres);
        (desc.cpus_per_task, desc.pn_min_cpus) = (info.cpus_per_task, info.pn_min_cpus);
        (desc.sockets_per_node, desc.shared) = (info.sockets_per_node, info.shared);
        (desc.pn_min_memory, desc.time_limit) = (info.pn_min_memory, info.time_limit);
        let mut job = read::job(&desc);
        mark_defaults(&mut job, &desc);
        // A job without a task count is listed with a task a node.
        job.tasks = job.tasks.filter(|_| job.tasks != job.min_nodes || info.bitflags & read::NTASKS_SET != 0);
        job
    }
}
