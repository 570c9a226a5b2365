//! Whether Slurm can start a request on an idle cluster, and on how few nodes.
//!
//! The bounds of a job err towards what it might get. A request that gresgate makes up needs the
//! opposite: that there surely is a place for it.

use std::cmp::Reverse;

use super::nodes::{Kind, Nodes};
use crate::cluster::{Memory, Partition};
use crate::job::{Asked, AskedType, Field, Job, constraint};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fit {
    /// The fewest nodes that hold the job.
    pub nodes: u64,
    /// The GPUs that it can choose from, or the nodes if it asks for none.
    pub reach: u64,
}

/// What one node can give a job.
struct Room {
    tasks: u64,
    cpus: u64,
    /// Of each type that the job asks for.
    gpus: Vec<u64>,
    /// The node's part of [`Fit::reach`].
    reach: u64,
}

impl Fit {
    /// Of a job that may start in either of two partitions.
    pub fn either(self, other: Self) -> Self {
        Self { nodes: self.nodes.min(other.nodes), reach: self.reach + other.reach }
    }

    /// Whether a node of this kind can be one of the job's.
    pub fn has_part_on(job: &Job, asked: &Asked, partition: &Partition, kind: &Kind) -> bool {
        Room::of(job, asked, partition, kind).is_some()
    }

    /// Slurm tests a new job against its `--prefer`, and refuses it if that can never be met.
    pub fn meets_preference(job: &Job, asked: &Asked, nodes: &Nodes, partition: &Partition) -> bool {
        let as_required = || Job { constraint: job.prefer.clone(), prefer: None, ..job.clone() };
        job.prefer.is_none() || Self::of(&as_required(), asked, nodes, partition).is_some()
    }

    /// `None` if the job would never start in `partition`, leaving aside what it only prefers.
    pub fn of(job: &Job, asked: &Asked, nodes: &Nodes, partition: &Partition) -> Option<Self> {
        if job.prefer.is_some() {
            return Self::of(&Job { prefer: None, ..job.clone() }, asked, nodes, partition);
        }
        let least_time = job.time_min.or(job.time_limit);
        if partition.max_time.is_some() && least_time > partition.max_time {
            return None;
        }
        if partition.is_closed || (partition.max_nodes.is_some() && job.max_nodes > partition.max_nodes) {
            return None;
        }
        let choice = nodes.choice(job, asked, partition)?;
        let mut rooms = Vec::new();
        for (kind, &(count, required)) in nodes.kinds.iter().zip(&choice).filter(|(_, (count, _))| *count > 0)
        {
            match Room::of(job, asked, partition, kind) {
                Some(room) => rooms.push((room, count)),
                None if required > 0 => return None,
                None => {}
            }
        }
        let required: u64 = choice.iter().map(|(_, required)| required).sum();
        let tasks = if job.tasks.is_some() || job.tasks_per_gpu.is_some() { asked.tasks } else { 0 };
        let mut least = asked.nodes.max(required).max(partition.min_nodes.into());
        // Slurm may meet each count of a constraint with other nodes, and none with those of `-w`.
        let counted: u64 = job.constraint.iter().flat_map(|wanted| constraint::counts(wanted)).sum();
        least = least.max((counted + required).min(job.max_nodes.map_or(u64::MAX, u64::from)));
        least = least.max(fewest(&rooms, tasks, |room| room.tasks)?);
        least = least.max(fewest(&rooms, job.min_cpus.unwrap_or(0).into(), |room| room.cpus)?);
        let mut most = job
            .max_nodes
            .or(partition.max_nodes)
            .map_or(u64::MAX, u64::from)
            .min(rooms.iter().map(|(_, count)| count).sum());
        for (at, gpus) in asked.types.iter().enumerate() {
            least = least.max(fewest(&rooms, gpus.per_job, |room| room.gpus[at])?);
            // Slurm lowers a greatest node count to the GPUs of the job.
            if gpus.per_job > 0 && job.max_nodes.is_some() {
                most = most.min(gpus.per_job);
            }
        }
        let reach = |(room, count): &(Room, u64)| count * room.reach;
        (least <= most).then(|| Self { nodes: least, reach: rooms.iter().map(reach).sum() })
    }
}

/// The fewest nodes that have `total` between them.
fn fewest(rooms: &[(Room, u64)], mut total: u64, each: impl Fn(&Room) -> u64) -> Option<u64> {
    let mut sizes: Vec<_> = rooms.iter().map(|(room, count)| (each(room).max(1), *count)).collect();
    sizes.sort_unstable_by_key(|&(each, _)| Reverse(each));
    let mut nodes = 0;
    for (each, count) in sizes {
        let taken = total.div_ceil(each).min(count);
        (nodes, total) = (nodes + taken, total.saturating_sub(taken.saturating_mul(each)));
    }
    (total == 0).then_some(nodes)
}

impl Room {
    /// `None` if the job can have no part on such a node.
    fn of(job: &Job, asked: &Asked, partition: &Partition, kind: &Kind) -> Option<Self> {
        let stated = job.memory.filter(|_| job.given(Field::Memory));
        let memory_per_gpu =
            job.memory_per_gpu.or(partition.default_memory_per_gpu.filter(|_| stated.is_none()));
        let memory_per_gpu = memory_per_gpu.filter(|_| asked.gpus > 0);
        let cpus = match stated.or(partition.default_memory.filter(|_| memory_per_gpu.is_none())) {
            Some(Memory::PerNode(each)) if each > kind.memory => return None,
            Some(Memory::PerCpu(each @ 1..)) => kind.cpus.min(kind.memory / each),
            _ => kind.cpus,
        };
        let default = partition.default_cpus_per_gpu.filter(|_| !job.given(Field::CpusPerTask));
        let cpus_per_gpu = job.cpus_per_gpu.map(u64::from).or(default);
        let within =
            |all: u64, each: Option<u64>| each.and_then(|each| all.checked_div(each)).unwrap_or(u64::MAX);
        let most_gpus = within(cpus, cpus_per_gpu).min(within(kind.memory, memory_per_gpu));

        let per_task = job.cpus_per_task.unwrap_or(1).into();
        let mut tasks = if job.overcommit { u64::MAX } else { within(cpus, Some(per_task)) };
        let mut gpus = Vec::new();
        for wanted in &asked.types {
            let there = kind.gpus(wanted.name.as_deref()).min(most_gpus);
            if there < least_gpus(job, wanted) {
                return None;
            }
            let usable =
                if wanted.per_node > 0 { wanted.per_node } else { there - there % wanted.per_task.max(1) };
            tasks = tasks.min(within(usable, Some(wanted.per_task)));
            tasks = tasks.min(job.tasks_per_gpu.map_or(u64::MAX, |each| usable.saturating_mul(each.into())));
            gpus.push(usable);
        }
        let by_socket = job.tasks_per_socket.map(|each| kind.sockets.saturating_mul(each.into()));
        tasks = tasks.min(by_socket.unwrap_or(u64::MAX));
        let by_planes = job.plane_size.filter(|_| partition.repeats_gpu_total && asked.gpus > 0);
        tasks = tasks.min(by_planes.map_or(u64::MAX, u64::from));
        let filled = job.tasks_per_node.map_or(1, u64::from);
        let holds = tasks >= filled
            && cpus >= job.cpus_per_node.unwrap_or(1).into()
            && kind.sockets >= job.sockets_per_node.unwrap_or(1).into();
        let reach = asked.types.iter().map(|wanted| kind.gpus(wanted.name.as_deref())).sum::<u64>().max(1);
        holds.then(|| Self {
            tasks: tasks.min(job.tasks_per_node.map_or(u64::MAX, u64::from)),
            cpus,
            gpus,
            reach,
        })
    }
}

fn least_gpus(job: &Job, wanted: &AskedType) -> u64 {
    let by_socket = wanted.per_socket.saturating_mul(job.sockets_per_node.unwrap_or(1).into());
    wanted.per_node.max(by_socket).max(wanted.per_task).max(1)
}
