//! Reads a queued job, through the public structs that slurmctld can fill from its record.

use std::ffi::c_void;

use enumset::enum_set;

use super::copy::with_copy;
use super::read::{self, CPUS_SET, NO_VAL};
use crate::cluster::{Text, TimeLimit};
use crate::gres;
use crate::job::{Field, Fields, Job, Sharing, Update, UpdateHazard, UpdateHazards};
use crate::slurm::release::{self, abi};
use crate::slurm::{sys, text, unpack};

/// The job as it stands, before `change`, and whether all of it could be read.
///
/// # Safety
/// `record` is the job that slurmctld passed to `job_modify`, during that call.
pub unsafe fn read(record: *mut c_void, change: &sys::job_desc_msg_t) -> (Update, bool) {
    // SAFETY: the caller's contract. slurmctld holds the job's write lock.
    unsafe {
        with_copy(record, |copy| {
            let mut old = read::job(copy);
            old.component = None;
            let was_tried = unpack::queued_job(record, |info| {
                complete(&mut old, info);
                info.bitflags & SUBMITTED_HELD == 0
                    || info.priority != 0
                    || info.last_sched_eval > info.submit_time
            });
            let (is_whole, was_tried) = (was_tried.is_some(), was_tried != Some(false));
            mark_defaults(&mut old, copy);
            let placed = copy.task_dist & sys::SLURM_DIST_STATE_BASE == sys::SLURM_DIST_ARBITRARY;
            let hazards = if placed && change.min_nodes != NO_VAL {
                UpdateHazard::Size.into()
            } else {
                UpdateHazards::empty()
            };
            let (job_id, pending) = (abi::job_id(copy), is_pending(record));
            (Update { job_id, old, pending, hazards, was_tried, ..Update::default() }, is_whole)
        })
    }
}

/// The job as the queue lists it, with Slurm's guesses for some sizes that were not given.
///
/// # Safety
/// As for [`read`].
pub unsafe fn describe(record: *mut c_void) -> Option<Update> {
    // SAFETY: the caller's contract. `desc` only borrows the strings, and is not freed.
    unsafe {
        let pending = is_pending(record);
        unpack::queued_job(record, |info| {
            let mut desc = size(info);
            (desc.name, desc.comment, desc.work_dir) = (info.name, info.comment, info.work_dir);
            (desc.account, desc.qos, desc.wckey) = (info.account, info.qos, info.wckey);
            (desc.prefer, desc.dependency, desc.licenses) = (info.prefer, info.dependency, info.licenses);
            (desc.time_min, desc.nice, desc.requeue) = (info.time_min, info.nice, info.requeue);
            (desc.contiguous, desc.core_spec) = (info.contiguous, info.core_spec);
            desc.ntasks_per_socket = info.ntasks_per_socket;
            let mut old = from_listing(&desc);
            old.interactive = info.batch_flag == 0;
            complete(&mut old, info);
            Update { job_id: info.job_id, old, pending, ..Update::default() }
        })
    }
}

/// In their order, the components of the heterogeneous job that `record` is one of.
///
/// # Safety
/// As for [`read`].
pub unsafe fn components(record: *mut c_void, change: &sys::job_desc_msg_t) -> Vec<Job> {
    // SAFETY: the caller's contract. The lock on the jobs covers every record.
    unsafe {
        let Some(leader) = unpack::queued_job(record, |info| info.het_job_id) else { return Vec::new() };
        let records = (0..).map(|place| sys::find_het_job_record(leader, place));
        records.take_while(|record| !record.is_null()).map(|record| read(record, change).0.old).collect()
    }
}

/// The time limit that Slurm gives a running job whose `EndTime` becomes `end`.
///
/// # Safety
/// As for [`read`].
pub unsafe fn time_limit_until(record: *mut c_void, end: i64) -> Option<TimeLimit> {
    let limit = |info: &sys::slurm_job_info_t| {
        let minutes = i64::from(info.time_limit) + end.saturating_sub(info.end_time).saturating_add(30) / 60;
        let finite = u32::try_from(minutes.max(0)).ok().filter(|_| info.time_limit < NO_VAL);
        finite.filter(|&minutes| minutes < NO_VAL).map_or(TimeLimit::Unlimited, TimeLimit::Minutes)
    };
    // SAFETY: the caller's contract.
    unsafe { unpack::queued_job(record, limit) }
}

// What Slurm's record does not tell is kept among the job's flags, in bits that Slurm does not use.

/// Older releases show a job that they have tried under `OverSubscribe=FORCE` as one that shares its nodes,
/// and yet give it whole ones if it asked for them.
const ASKED_FOR_WHOLE_NODES: u64 = if release::SHARING_LINGERS { 1 << 63 } else { 0 };
/// Slurm tries to place every other job as it arrives.
const SUBMITTED_HELD: u64 = 1 << 62;

pub fn mark_new_job(desc: &mut sys::job_desc_msg_t) {
    desc.bitflags = desc.bitflags & !SUBMITTED_HELD | if desc.priority == 0 { SUBMITTED_HELD } else { 0 };
    if read::SHARING.get(usize::from(desc.shared)) == Some(&Sharing::Exclusive) {
        desc.bitflags |= ASKED_FOR_WHOLE_NODES;
    }
}

/// Whether the job is pending, and has tasks per node or per GPU.
///
/// # Safety
/// As for [`read`].
pub unsafe fn waits_with_task_ratio(record: *mut c_void) -> bool {
    let has_ratio = |info: &sys::slurm_job_info_t| {
        read::small_count(info.ntasks_per_node).or(read::small_count(info.ntasks_per_tres)).is_some()
    };
    // SAFETY: the caller's contract.
    unsafe { is_pending(record) && unpack::queued_job(record, has_ratio) != Some(false) }
}

/// # Safety
/// As for [`read`].
unsafe fn is_pending(record: *mut c_void) -> bool {
    // SAFETY: the caller's contract.
    unsafe { sys::job_alloc_info_ptr(0, record) == sys::ESLURM_JOB_PENDING as i32 }
}

const UNCOPIED: Fields = enum_set!(
    Field::AdminComment
        | Field::BatchFeatures
        | Field::BurstBuffer
        | Field::SelinuxContext
        | Field::SiteFactor
        | Field::Reboot
        | Field::ReqSwitch
        | Field::Wait4Switch
        | Field::DelayBoot
);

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
    let mut rest = sys::job_desc_msg_t::default();
    (rest.admin_comment, rest.batch_features, rest.burst_buffer) =
        (info.admin_comment, info.batch_features, info.burst_buffer);
    (rest.selinux_context, rest.site_factor, rest.reboot) =
        (info.selinux_context, info.site_factor, info.reboot.into());
    (rest.req_switch, rest.wait4switch, rest.delay_boot) =
        (info.req_switch, info.wait4switch, info.delay_boot);
    rest.core_spec = read::NO_VAL16;
    // SAFETY: `rest` only borrows the strings, and is not freed.
    job.copy_fields(&unsafe { read::job(&rest) }, UNCOPIED);
    // Slurm's own priorities and times differ between the tasks of an array, and nobody asked for them.
    job.priority = (info.priority == 0).then_some(0);
    job.begin_time = job.begin_time.filter(|&time| time > jiff::Timestamp::now().as_second());
    // Of a list, the copy has only the first.
    if let Some(list) = qos.filter(|qos| qos.contains(',')) {
        job.qos = Some(list.to_ascii_lowercase().into());
    }
}

/// A record holds a value for nearly everything, and flags for a few that the user left out.
fn mark_defaults(job: &mut Job, copy: &sys::job_desc_msg_t) {
    let flagged = |flag: u64| copy.bitflags & flag != 0;
    job.cpus_per_task = job.cpus_per_task.filter(|&cpus| cpus > 1 || flagged(CPUS_SET));
    job.cpus_per_node = job.cpus_per_node.filter(|&cpus| cpus > 1);
    job.nice = job.nice.filter(|&nice| nice != 0);
    if flagged(ASKED_FOR_WHOLE_NODES) {
        job.sharing = Some(Sharing::Exclusive);
    }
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
    // SAFETY: the caller's contract.
    unsafe { from_listing(&size(info)) }
}

/// A request that borrows the strings of `info`, and must not be freed.
///
/// # Safety
/// Slurm unpacked `info`.
unsafe fn size(info: &sys::slurm_job_info_t) -> sys::job_desc_msg_t {
    // SAFETY: the caller's contract.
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
        desc
    }
}

/// # Safety
/// Each string of `desc` is null or ends in NUL.
unsafe fn from_listing(desc: &sys::job_desc_msg_t) -> Job {
    // SAFETY: the caller's contract.
    let mut job = unsafe { read::job(desc) };
    mark_defaults(&mut job, desc);
    // A job without a task count is listed with a task a node.
    job.tasks = job.tasks.filter(|_| job.tasks != job.min_nodes || desc.bitflags & read::NTASKS_SET != 0);
    job
}
