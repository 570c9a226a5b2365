//! Writes a policy's rewrites into a request.

use std::ffi::c_char;

use super::read::{CPUS_SET, MEM_PER_CPU, NO_VAL, NO_VAL16, NO_VAL64, NTASKS_SET, SHARING};
use super::tres;
use crate::cluster::{Memory, Text, TimeLimit};
use crate::job::{Asked, Field, Fields, GRES_FIELDS, Job, Submission};
use crate::slurm::release::{self, abi};
use crate::slurm::{sys, text};

/// Makes `desc` ask for `job`, which is `judged.job` with the fields `changed`.
///
/// Call it for every update that a site's rules accept, even with nothing changed: left alone, Slurm
/// applies some updates by halves, and the job would not become the one that was judged.
///
/// # Safety
/// `desc` is the request that `judged` was read from, and its strings come from Slurm's allocator.
pub unsafe fn write_back(desc: &mut sys::job_desc_msg_t, judged: &Submission, job: &Job, changed: Fields) {
    match &judged.update {
        // SAFETY: the caller's contract.
        Some(update) => unsafe { super::amend::amend(desc, &judged.job, update, job, changed) },
        None => Request { desc, is_update: false }.write(job, changed),
    }
}

/// A request whose strings come from Slurm's allocator.
pub(super) struct Request<'a> {
    pub desc: &'a mut sys::job_desc_msg_t,
    pub is_update: bool,
}

impl Request<'_> {
    pub fn write(&mut self, job: &Job, fields: Fields) {
        for field in fields {
            self.write_field(job, field);
        }
        if release::TRES_REPEAT_CPUS && fields.contains(Field::CpusPerTask) {
            let cpus = job.cpus_per_task.filter(|_| job.given(Field::CpusPerTask));
            let list = tres::with_cpus(job.tres_per_task.as_deref(), cpus);
            if list != job.tres_per_task {
                set(
                    &mut self.desc.tres_per_task,
                    list.map(|list| tres::spell(&list)).as_deref(),
                    self.is_update,
                );
            }
        }
    }

    pub fn write_field(&mut self, job: &Job, field: Field) {
        let desc = &mut *self.desc;
        let spelt = |list: &Option<Text>| list.as_deref().map(tres::spell);
        let made;
        let (slot, value) = match field {
            Field::Name => (&mut desc.name, &job.name),
            Field::Comment => (&mut desc.comment, &job.comment),
            Field::WorkDir => (&mut desc.work_dir, &job.work_dir),
            Field::Partitions => (&mut desc.partition, &job.partitions),
            Field::Account => (&mut desc.account, &job.account),
            Field::Qos => (&mut desc.qos, &job.qos),
            Field::Reservation => (&mut desc.reservation, &job.reservation),
            Field::Constraint => (&mut desc.features, &job.constraint),
            Field::Prefer => (&mut desc.prefer, &job.prefer),
            Field::Wckey => (&mut desc.wckey, &job.wckey),
            Field::Dependency => (&mut desc.dependency, &job.dependency),
            Field::Licenses => (&mut desc.licenses, &job.licenses),
            Field::RequiredNodes => (&mut desc.req_nodes, &job.required_nodes),
            Field::ExcludedNodes => (&mut desc.exc_nodes, &job.excluded_nodes),
            _ if !GRES_FIELDS.contains(field) => return self.write_number(job, field),
            _ => {
                let slot;
                (slot, made) = match field {
                    Field::TresPerJob => (&mut desc.tres_per_job, spelt(&job.tres_per_job)),
                    Field::TresPerNode => (&mut desc.tres_per_node, spelt(&job.tres_per_node)),
                    Field::TresPerSocket => (&mut desc.tres_per_socket, spelt(&job.tres_per_socket)),
                    Field::TresPerTask => (&mut desc.tres_per_task, spelt(&job.tres_per_task)),
                    Field::CpusPerGpu => (
                        &mut desc.cpus_per_tres,
                        job.cpus_per_gpu.map(|cpus| tres::spell_per_gpu(cpus.into())),
                    ),
                    _ => (&mut desc.mem_per_tres, job.memory_per_gpu.map(tres::spell_per_gpu)),
                };
                (slot, &made)
            }
        };
        set(slot, value.as_deref(), self.is_update);
        // With these flags Slurm would show the value as a default, and might resolve it again.
        let default_flag = match field {
            Field::Partitions => sys::USE_DEFAULT_PART,
            Field::Account => sys::USE_DEFAULT_ACCT,
            Field::Qos => sys::USE_DEFAULT_QOS,
            Field::Wckey => sys::USE_DEFAULT_WCKEY,
            _ => return,
        };
        flag(&mut desc.bitflags, default_flag as u64, value.is_none());
    }

    fn write_number(&mut self, job: &Job, field: Field) {
        let desc = &mut *self.desc;
        let count = |count: Option<u32>| count.map_or(NO_VAL, |count| count.min(NO_VAL - 1));
        let small =
            |count: Option<u32>| count.map_or(NO_VAL16, |count| count.min(u32::from(NO_VAL16) - 1) as u16);
        // An update cannot unset a count, but 1 is what an unset one amounts to.
        let one = self.is_update.then_some(1);
        match field {
            Field::MinNodes => desc.min_nodes = count(job.min_nodes.or(one)),
            Field::MaxNodes => desc.max_nodes = count(job.max_nodes),
            Field::Tasks => {
                desc.num_tasks = count(job.tasks);
                flag(&mut desc.bitflags, NTASKS_SET, job.tasks.is_some());
            }
            Field::TasksPerNode => desc.ntasks_per_node = small(job.tasks_per_node),
            Field::TasksPerSocket => desc.ntasks_per_socket = small(job.tasks_per_socket),
            Field::TasksPerGpu => desc.ntasks_per_tres = small(job.tasks_per_gpu),
            Field::SocketsPerNode => desc.sockets_per_node = small(job.sockets_per_node),
            Field::MinCpus => {
                (desc.min_cpus, desc.max_cpus) = (count(job.min_cpus.or(Some(1))), count(job.max_cpus))
            }
            Field::CpusPerTask => {
                desc.cpus_per_task = small(job.cpus_per_task.or(one));
                flag(&mut desc.bitflags, CPUS_SET, job.given(field));
            }
            Field::CpusPerNode => desc.pn_min_cpus = small(job.cpus_per_node.or(one)),
            Field::Memory => {
                desc.pn_min_memory = match job.memory {
                    Some(Memory::PerNode(each)) => each.min(MEM_PER_CPU - 1),
                    Some(Memory::PerCpu(each)) => each.min(MEM_PER_CPU - 3) | MEM_PER_CPU,
                    // Nor can it unset the memory, which would then overrule the memory by GPU.
                    None if self.is_update => by_gpu(job).unwrap_or(NO_VAL64),
                    None => NO_VAL64,
                }
            }
            Field::TimeLimit => desc.time_limit = minutes(job.time_limit),
            Field::TimeMin => desc.time_min = minutes(job.time_min),
            Field::Sharing => {
                let number = SHARING.iter().position(|&kind| Some(kind) == job.sharing);
                desc.shared = number.map_or(NO_VAL16, |number| number as u16);
            }
            Field::Nice => {
                desc.nice = job.nice.map_or(NO_VAL, |nice| sys::NICE_OFFSET.wrapping_add_signed(nice))
            }
            Field::Requeue => desc.requeue = job.requeue.map_or(NO_VAL16, u16::from),
            _ => {}
        }
        if matches!(field, Field::MinNodes | Field::MaxNodes) {
            // A list of sizes (`-N2,4`) belongs to the old range.
            if let Some(list) = abi::size_list(desc) {
                set(list, None, false);
            }
        }
    }
}

/// Replaces a string of the request. In an update, null means "unchanged" and the empty string "none".
fn set(slot: &mut *mut c_char, value: Option<&str>, is_update: bool) {
    let value = value.or(is_update.then_some(""));
    // SAFETY: the strings of a `Request` come from Slurm's allocator, and `value` is ours.
    unsafe { text::replace(slot, value) }
}

/// The memory of a node that `--mem-per-gpu` amounts to.
fn by_gpu(job: &Job) -> Option<u64> {
    let each = job.memory_per_gpu?.checked_mul(Asked::of(job).ok()?.gpus_per_node)?;
    (1..MEM_PER_CPU).contains(&each).then_some(each)
}

fn flag(flags: &mut u64, flag: u64, on: bool) {
    *flags = if on { *flags | flag } else { *flags & !flag };
}

fn minutes(time: Option<TimeLimit>) -> u32 {
    match time {
        Some(TimeLimit::Minutes(minutes)) => minutes.min(NO_VAL - 1),
        Some(TimeLimit::Unlimited) => sys::INFINITE,
        None => NO_VAL,
    }
}
