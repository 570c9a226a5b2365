//! What a partition adds to a request, and what a job brings along from its other partitions.

use crate::cluster::{Cluster, Memory, Partition, TimeLimit};
use crate::job::{Asked, Field, Job, Sharing};

/// The settings of a partition that decide a job's size.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Terms {
    pub default_memory: Option<Memory>,
    pub default_memory_per_gpu: Option<u64>,
    pub default_cpus_per_gpu: Option<u64>,
    /// Where that default is from another partition: this one's own if it is lower, or 0 for none.
    pub lower_cpus_per_gpu: Option<u64>,
    pub max_memory_per_cpu: Option<u64>,
    pub exclusive: bool,
    pub repeats_gpu_total: bool,
    pub overspreads: bool,
    pub takes_cpus_for_tasks: bool,
    pub min_nodes: u32,
    pub max_nodes: Option<u32>,
}

/// Slurm fills in a job's defaults in its first partition, and more of them in each partition where it
/// tries the job. It does not take them back when the job starts elsewhere.
#[derive(Debug, Default)]
pub struct Inherited {
    /// The `DefaultTime` of each partition that may count as the first.
    times: Vec<Option<TimeLimit>>,
    /// Each differs from the others.
    terms: Vec<Terms>,
    /// A try with memory per GPU has cleared the job's default memory, or may do so. Where no such amount
    /// holds, the job then gets all the memory of its nodes.
    has_lost_memory: bool,
}

impl Terms {
    pub fn of(partition: &Partition) -> Self {
        Self {
            default_memory: partition.default_memory,
            default_memory_per_gpu: partition.default_memory_per_gpu,
            default_cpus_per_gpu: partition.default_cpus_per_gpu,
            lower_cpus_per_gpu: None,
            max_memory_per_cpu: partition.max_memory_per_cpu,
            exclusive: partition.exclusive,
            repeats_gpu_total: partition.repeats_gpu_total,
            overspreads: partition.overspreads,
            takes_cpus_for_tasks: partition.takes_cpus_for_tasks,
            min_nodes: partition.min_nodes,
            max_nodes: partition.max_nodes,
        }
    }

    pub fn give_whole_nodes(&self, job: &Job) -> bool {
        self.exclusive || job.core_spec || job.sharing == Some(Sharing::Exclusive)
    }

    /// The CPUs to which `MaxMemPerCPU` raises `cpus` on `nodes`, for the memory that the job states.
    pub fn cpus_for_memory(&self, job: &Job, cpus: u64, nodes: u64) -> u64 {
        let stated = job.memory.filter(|_| job.given(Field::Memory));
        match (stated.or(self.default_memory), self.max_memory_per_cpu) {
            (Some(Memory::PerCpu(each)), Some(most @ 1..)) => cpus.saturating_mul(each.div_ceil(most).max(1)),
            (Some(Memory::PerNode(each)), Some(most @ 1..)) => {
                cpus.max(nodes.saturating_mul(each.div_ceil(most)))
            }
            _ => cpus,
        }
    }

    /// The MB to which Slurm lowers `--mem-per-cpu` as it raises the CPUs.
    pub fn memory_per_cpu(&self, stated: u64) -> u64 {
        let most = self.max_memory_per_cpu.filter(|&most| 0 < most && most < stated);
        most.map_or(stated, |most| stated.div_ceil(stated.div_ceil(most)))
    }
}

impl Inherited {
    pub const NOTHING: &Self = &Self { times: Vec::new(), terms: Vec::new(), has_lost_memory: false };

    /// False for nearly every job, which then has [`Self::NOTHING`].
    pub fn is_possible(job: &Job) -> bool {
        job.partition_names().nth(1).is_some() || lacks_default_memory(job)
    }

    pub fn of(job: &Job, cluster: &Cluster) -> Self {
        let mut inherited = Self { has_lost_memory: lacks_default_memory(job), ..Self::default() };
        if job.partition_names().nth(1).is_none() {
            return inherited;
        }
        let has_gpus = Asked::of(job).is_ok_and(|asked| asked.gpus > 0);
        // Where Slurm drops or replaces a partition, it may also reorder the list.
        let is_closed = |partition: &Partition| partition.is_closed || partition.diverted_to.is_some();
        let reordered = job.partition_names().filter_map(|name| cluster.partition(name)).any(is_closed);
        for (place, partition) in job.destinations(cluster).enumerate() {
            let mut terms =
                Terms { exclusive: partition.exclusive_lingers, max_nodes: None, ..Terms::of(partition) };
            inherited.has_lost_memory |= has_gpus && terms.default_memory_per_gpu.take().is_some();
            if place == 0 || reordered {
                inherited.times.push(partition.default_time);
            } else {
                (terms.default_memory, terms.min_nodes) = (None, 0);
            }
            if !inherited.terms.contains(&terms) {
                inherited.terms.push(terms);
            }
        }
        inherited
    }

    /// A partition's `own` terms, and then each other set of terms on which the job may start there.
    pub fn with(&self, own: Terms) -> impl Iterator<Item = Terms> {
        let mixed = self.terms.iter().map(move |other| Terms {
            default_memory: other.default_memory.or(own.default_memory),
            default_cpus_per_gpu: other.default_cpus_per_gpu.or(own.default_cpus_per_gpu),
            lower_cpus_per_gpu: (other.default_cpus_per_gpu > own.default_cpus_per_gpu)
                .then(|| own.default_cpus_per_gpu.unwrap_or(0)),
            max_memory_per_cpu: other.max_memory_per_cpu.or(own.max_memory_per_cpu),
            exclusive: other.exclusive || own.exclusive,
            ..own
        });
        let lost = self.has_lost_memory.then_some(Terms { default_memory: None, ..own });
        std::iter::once(own).chain(mixed.chain(lost).filter(move |terms| *terms != own))
    }

    /// The time limit of a new job that has none. It gets `otherwise` if its first partition has no default.
    pub fn time(
        &self,
        partition: &Partition,
        otherwise: impl Fn() -> Option<TimeLimit>,
    ) -> Option<TimeLimit> {
        let own = [partition.default_time];
        let firsts = if self.times.is_empty() { &own[..] } else { &self.times };
        firsts.iter().map(|first| first.or_else(&otherwise)).max().flatten()
    }
}

fn lacks_default_memory(job: &Job) -> bool {
    job.memory == Some(Memory::PerNode(0)) && job.defaulted.contains(Field::Memory)
}
