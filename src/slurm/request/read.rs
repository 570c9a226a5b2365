//! Reads a request. Slurm's sentinels stop here.

use std::ffi::c_char;

use super::raw::{self, Numbers, Slot, Strings};
use super::tres;
use crate::cluster::{Memory, Text, TimeLimit};
use crate::job::{Field, Fields, Job, Sharing, Snag, Snags};
use crate::slurm::release::abi;
use crate::slurm::{sys, text};

pub const NO_VAL: u32 = sys::NO_VAL;
pub const NO_VAL16: u16 = sys::NO_VAL16 as u16;
pub const NO_VAL64: u64 = sys::NO_VAL64 as u64;
pub const MEM_PER_CPU: u64 = sys::MEM_PER_CPU as u64;
pub const NTASKS_SET: u64 = sys::JOB_NTASKS_SET as u64;
pub const CPUS_SET: u64 = sys::JOB_CPUS_SET as u64;

/// Slurm's numbers for the kinds of sharing. Releases before 24.05 lack the last.
pub const SHARING: [Sharing; 5] =
    [Sharing::Exclusive, Sharing::Oversubscribe, Sharing::User, Sharing::Mcs, Sharing::Topo];

/// # Safety
/// Each string of `desc` is null or ends in NUL.
pub unsafe fn job(desc: &sys::job_desc_msg_t) -> Job {
    // SAFETY: the caller's contract.
    unsafe { from_parts(&Numbers::of(desc), &raw::strings(desc)) }
}

/// # Safety
/// Each string is null or ends in NUL.
pub unsafe fn from_parts(desc: &Numbers, strings: &Strings) -> Job {
    let (mut job, string) = (numbers(desc), |slot| strings[slot as usize]);
    // SAFETY: the caller's contract.
    unsafe {
        copy_all(&mut [
            (string(Slot::Name), &mut job.name),
            (string(Slot::Comment), &mut job.comment),
            (string(Slot::WorkDir), &mut job.work_dir),
            (string(Slot::Partition), &mut job.partitions),
            (string(Slot::Account), &mut job.account),
            (string(Slot::Qos), &mut job.qos),
            (string(Slot::Reservation), &mut job.reservation),
            (string(Slot::Features), &mut job.constraint),
            (string(Slot::Prefer), &mut job.prefer),
            (string(Slot::Wckey), &mut job.wckey),
            (string(Slot::Dependency), &mut job.dependency),
            (string(Slot::Licenses), &mut job.licenses),
            (string(Slot::ReqNodes), &mut job.required_nodes),
            (string(Slot::ExcNodes), &mut job.excluded_nodes),
            (string(Slot::Array), &mut job.array),
            (string(Slot::TresPerJob), &mut job.tres_per_job),
            (string(Slot::TresPerNode), &mut job.tres_per_node),
            (string(Slot::TresPerSocket), &mut job.tres_per_socket),
            (string(Slot::TresPerTask), &mut job.tres_per_task),
        ]);
    }
    [&mut job.account, &mut job.qos, &mut job.wckey].into_iter().flatten().for_each(lower_case);
    tres::as_slurm_reads(&mut [
        &mut job.tres_per_job,
        &mut job.tres_per_node,
        &mut job.tres_per_socket,
        &mut job.tres_per_task,
    ]);
    let amounts = [Slot::CpusPerTres, Slot::MemPerTres].map(string);
    if amounts.iter().any(|list| !list.is_null()) {
        // SAFETY: the caller's contract.
        let [cpus, memory] = unsafe { per_gpu(amounts) };
        (job.cpus_per_gpu, job.memory_per_gpu) =
            (cpus.map(|cpus| u32::try_from(cpus).unwrap_or(u32::MAX)), memory);
    }
    job
}

/// A job without the request's strings.
fn numbers(desc: &Numbers) -> Job {
    Job {
        uid: desc.user_id,
        gid: desc.group_id,
        min_nodes: count(desc.min_nodes),
        max_nodes: count(desc.max_nodes),
        tasks: count(desc.num_tasks),
        tasks_per_node: small_count(desc.ntasks_per_node),
        tasks_per_socket: small_count(desc.ntasks_per_socket),
        tasks_per_gpu: small_count(desc.ntasks_per_tres),
        sockets_per_node: small_count(desc.sockets_per_node),
        min_cpus: count(desc.min_cpus),
        max_cpus: count(desc.max_cpus),
        cpus_per_task: small_count(desc.cpus_per_task),
        cpus_per_node: small_count(desc.pn_min_cpus),
        memory: memory(desc.pn_min_memory),
        time_limit: time(desc.time_limit),
        time_min: time(desc.time_min).filter(|&least| least != TimeLimit::Minutes(0)),
        sharing: SHARING.get(usize::from(desc.shared)).copied(),
        nice: (desc.nice != NO_VAL).then(|| desc.nice.wrapping_sub(sys::NICE_OFFSET).cast_signed()),
        requeue: (desc.requeue != NO_VAL16).then_some(desc.requeue != 0),
        overcommit: !matches!(u32::from(desc.overcommit), 0 | sys::NO_VAL8),
        spread: desc.bitflags & sys::SPREAD_JOB as u64 != 0,
        contiguous: !matches!(desc.contiguous, 0 | NO_VAL16),
        fewest_nodes: desc.bitflags & sys::USE_MIN_NODES as u64 != 0,
        core_spec: desc.core_spec != NO_VAL16 && jobs_may_set_cores_aside(),
        interactive: !desc.has_script,
        // scrontab sends 0 for a job of one part.
        component: (desc.het_job_offset != NO_VAL && desc.bitflags & sys::CRON_JOB as u64 == 0)
            .then_some(desc.het_job_offset),
        ..Job::default()
    }
}

/// Notes a task count that the client worked out from the GPU options.
pub fn mark_derived_tasks(job: &mut Job, desc: &Numbers) {
    let derived = if desc.bitflags & NTASKS_SET == 0 {
        // Callers of libslurm leave the flag clear too, but no client derives fewer tasks than nodes.
        let clients_fill = job.tasks == job.min_nodes || job.tres_per_job.is_some();
        job.tres_per_task.is_some() && clients_fill && job.tasks >= job.min_nodes
    } else {
        // srun, and sbatch up to 22.05, count the tasks of one node before the GPUs bring more nodes.
        job.tasks == job.tasks_per_node && job.tres_per_job.is_some() && job.tres_per_node.is_some()
    };
    if derived && job.tasks.is_some() {
        job.defaulted |= Field::Tasks;
    }
}

/// The fields that an update clears, which it does with an empty string or a list that asks for nothing.
pub fn emptied(desc: &sys::job_desc_msg_t) -> Fields {
    let strings = [
        (Field::Name, desc.name),
        (Field::Comment, desc.comment),
        (Field::WorkDir, desc.work_dir),
        (Field::Partitions, desc.partition),
        (Field::Account, desc.account),
        (Field::Qos, desc.qos),
        (Field::Reservation, desc.reservation),
        (Field::Constraint, desc.features),
        (Field::Prefer, desc.prefer),
        (Field::Wckey, desc.wckey),
        (Field::Dependency, desc.dependency),
        (Field::Licenses, desc.licenses),
        (Field::RequiredNodes, desc.req_nodes),
        (Field::ExcludedNodes, desc.exc_nodes),
        (Field::TresPerJob, desc.tres_per_job),
        (Field::TresPerNode, desc.tres_per_node),
        (Field::TresPerSocket, desc.tres_per_socket),
        (Field::TresPerTask, desc.tres_per_task),
        (Field::CpusPerGpu, desc.cpus_per_tres),
        (Field::MemoryPerGpu, desc.mem_per_tres),
    ];
    strings.into_iter().filter(|(_, string)| !string.is_null()).map(|(field, _)| field).collect()
}

/// What else in an update Slurm may refuse.
pub fn snags(desc: &mut sys::job_desc_msg_t) -> Snags {
    let lists_sizes = abi::size_list(desc).is_some_and(|list| !list.is_null());
    let counts = [desc.min_cpus, desc.min_nodes, desc.num_tasks, desc.cpus_per_task.into()];
    let found = [
        (Snag::Size, counts.contains(&0) || lists_sizes),
        (Snag::Schedule, desc.priority != NO_VAL || desc.deadline != 0 || desc.end_time != 0),
        (Snag::Placement, desc.contiguous != NO_VAL16 || desc.core_spec != NO_VAL16),
        (Snag::Clusters, !desc.clusters.is_null() || !desc.cluster_features.is_null()),
    ];
    found.into_iter().filter(|(_, present)| *present).map(|(snag, _)| snag).collect()
}

/// One loop serves every field, since the hook runs with cold caches.
///
/// # Safety
/// Each string is null or ends in NUL.
unsafe fn copy_all(strings: &mut [(*mut c_char, &mut Option<Text>)]) {
    for (string, field) in strings {
        // SAFETY: the caller's contract.
        if let Some(text) = unsafe { text::read(*string) }.filter(|text| !text.is_empty()) {
            **field = Some(Text::new(&text));
        }
    }
}

fn lower_case(text: &mut Text) {
    text.make_ascii_lowercase();
}

/// # Safety
/// Each list is null or ends in NUL.
unsafe fn per_gpu(lists: [*mut c_char; 2]) -> [Option<u64>; 2] {
    lists.map(|string| {
        let mut list = None;
        // SAFETY: the caller's contract.
        unsafe { copy_all(&mut [(string, &mut list)]) };
        tres::as_slurm_reads(&mut [&mut list]);
        tres::per_gpu(&list?)
    })
}

/// Zero, `NO_VAL` and `INFINITE` all mean that there is no count.
pub fn count(count: u32) -> Option<u32> {
    (1..NO_VAL).contains(&count).then_some(count)
}

pub fn small_count(count: u16) -> Option<u32> {
    (1..NO_VAL16).contains(&count).then_some(count.into())
}

fn memory(memory: u64) -> Option<Memory> {
    match memory {
        NO_VAL64 => None,
        _ if memory & MEM_PER_CPU != 0 => Some(Memory::PerCpu(memory & !MEM_PER_CPU)),
        _ => Some(Memory::PerNode(memory)),
    }
}

fn time(minutes: u32) -> Option<TimeLimit> {
    match minutes {
        NO_VAL => None,
        sys::INFINITE => Some(TimeLimit::Unlimited),
        _ => Some(TimeLimit::Minutes(minutes)),
    }
}

/// `AllowSpecResourcesUsage`, without which Slurm ignores `--core-spec`.
fn jobs_may_set_cores_aside() -> bool {
    // SAFETY: slurmctld holds its configuration's read lock while it calls a hook.
    unsafe { (*sys::slurm_conf()).conf_flags & abi::ALLOWS_CORE_SPEC != 0 }
}
