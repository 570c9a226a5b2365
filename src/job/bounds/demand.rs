//! The bounds of each thing that a job can be granted.

use smallvec::SmallVec;

use super::capacity::Capacity;
use super::counts::{node_bounds, task_bounds, type_bounds};
use super::range::Bounds;
use crate::cluster::{Cluster, Memory, Partition, Text, TimeLimit};
use crate::job::{Asked, Field, Job, Sharing};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    pub gpus: Bounds,
    pub gpus_per_node: Bounds,
    /// Each type that the job names or may be given.
    pub types: SmallVec<[TypeDemand; 4]>,
    pub nodes: Bounds,
    /// With the partition's defaults, and before Slurm rounds up to whole cores.
    pub cpus: Bounds,
    /// MB, with the partition's defaults.
    pub memory: Bounds,
    /// With the partition's default; of several partitions, the longest.
    pub time: Option<TimeLimit>,
    /// The job gets whole nodes, by its own options or the partition's.
    pub whole_nodes: bool,
    /// Some node can take the job. If none can, the figures follow from its options alone.
    pub is_schedulable: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TypeDemand {
    pub name: Text,
    pub gpus: Bounds,
}

impl Demand {
    /// The demand in one partition.
    pub fn of(job: &Job, asked: &Asked, cluster: &Cluster, partition: &Partition) -> Self {
        Self::within(job, asked, partition, Capacity::of(job, asked, cluster, partition).as_ref())
    }

    /// The demand over all the job's partitions. Without a cluster, it follows from the options alone.
    pub fn anywhere(job: &Job, asked: &Asked, cluster: Option<&Cluster>) -> Self {
        let each = cluster.into_iter().flat_map(|cluster| {
            job.destinations(cluster).map(move |partition| Self::of(job, asked, cluster, partition))
        });
        each.reduce(Self::union).unwrap_or_else(|| Self::within(job, asked, &Partition::default(), None))
    }

    /// The bounds of one type.
    pub fn gpus_of(&self, gpu_type: &str) -> Bounds {
        self.types.iter().find(|known| known.name == gpu_type).map_or(Bounds::default(), |known| known.gpus)
    }

    /// What the job can get in either of two partitions. One where it cannot land adds nothing.
    pub fn union(mut self, other: Self) -> Self {
        if self.is_schedulable != other.is_schedulable {
            return if self.is_schedulable { self } else { other };
        }
        for gpu_type in &mut self.types {
            gpu_type.gpus = gpu_type.gpus.union(other.gpus_of(&gpu_type.name));
        }
        for gpu_type in other.types {
            if self.types.iter().all(|known| known.name != gpu_type.name) {
                self.types.push(TypeDemand { gpus: Bounds { min: 0, ..gpu_type.gpus }, ..gpu_type });
            }
        }
        Self {
            gpus: self.gpus.union(other.gpus),
            gpus_per_node: self.gpus_per_node.union(other.gpus_per_node),
            nodes: self.nodes.union(other.nodes),
            cpus: self.cpus.union(other.cpus),
            memory: self.memory.union(other.memory),
            time: self.time.max(other.time),
            whole_nodes: self.whole_nodes || other.whole_nodes,
            ..self
        }
    }

    fn within(job: &Job, asked: &Asked, partition: &Partition, capacity: Option<&Capacity>) -> Self {
        let nodes = node_bounds(job, asked, partition, capacity);
        let tasks = task_bounds(job, asked, nodes);
        let mut demand = Self {
            nodes,
            time: job.time_limit.or(partition.default_time).or(partition.max_time),
            whole_nodes: job.gets_whole_nodes(partition),
            is_schedulable: capacity.is_some(),
            ..Self::default()
        };
        match capacity {
            Some(capacity) if demand.whole_nodes => demand.take_whole_nodes(job, asked, tasks, capacity),
            _ => demand.take_asked(job, asked, tasks, capacity),
        }
        demand.cpus = demand.cpu_bounds(job, tasks, partition, capacity);
        demand.memory = demand.memory_bounds(job, partition, capacity);
        demand
    }

    fn take_asked(&mut self, job: &Job, asked: &Asked, tasks: Bounds, capacity: Option<&Capacity>) {
        let (nodes, mut least_per_node, mut by_node_only) = (self.nodes, 0_u64, Some(0_u64));
        for gpu_type in &asked.types {
            let per_node =
                capacity.map_or(u64::MAX, |capacity| capacity.gpus_of(gpu_type.name.as_deref()).max);
            let gpus = type_bounds(job, asked, gpu_type, nodes, tasks, capacity)
                .capped(per_node.saturating_mul(nodes.max));
            self.gpus = self.gpus.plus(gpus);
            least_per_node = least_per_node.saturating_add(gpu_type.least_per_node());
            by_node_only = by_node_only
                .filter(|_| gpu_type.per_node > 0)
                .map(|sum| sum.saturating_add(gpu_type.per_node));
            match (&gpu_type.name, capacity) {
                (Some(name), _) => self.types.push(TypeDemand { name: name.clone(), gpus }),
                // Slurm refuses a request that mixes named types with unnamed ones.
                (None, Some(capacity)) if asked.types.len() == 1 => self.share_out(gpus, capacity),
                (None, _) => {}
            }
        }
        let per_node = capacity.map_or(u64::MAX, |capacity| capacity.gpus.max);
        let others = |nodes: u64, each: u64| (nodes - 1).saturating_mul(each);
        self.gpus_per_node = by_node_only.map(Bounds::exactly).unwrap_or_else(|| {
            let min = least_per_node.max(self.gpus.min.saturating_sub(others(nodes.max, per_node)));
            Bounds { min, max: self.gpus.max.saturating_sub(others(nodes.min, least_per_node)) }
                .capped(per_node)
        });
    }

    /// Spreads GPUs of no particular type over the types that there are.
    fn share_out(&mut self, gpus: Bounds, capacity: &Capacity) {
        for &(name, per_node) in &capacity.types {
            let sole = capacity.types.len() == 1 && per_node == capacity.gpus;
            let share = Bounds { min: if sole { gpus.min } else { 0 }, max: gpus.max };
            let gpus = share.capped(per_node.max.saturating_mul(self.nodes.max));
            self.types.push(TypeDemand { name: name.clone(), gpus });
        }
    }

    fn take_whole_nodes(&mut self, job: &Job, asked: &Asked, tasks: Bounds, capacity: &Capacity) {
        let least = |gpu_type| {
            Bounds::exactly(type_bounds(job, asked, gpu_type, self.nodes, tasks, Some(capacity)).min)
        };
        let least_in_all = asked.types.iter().map(least).fold(Bounds::default(), Bounds::plus);
        self.gpus_per_node = capacity.gpus;
        self.gpus = capacity.gpus.times(self.nodes).at_least(least_in_all);
        let whole = |&(name, per_node): &(&Text, Bounds)| {
            let named = asked.types.iter().find(|gpu_type| gpu_type.name.as_ref() == Some(name));
            let gpus = per_node.times(self.nodes).at_least(named.map(least).unwrap_or_default());
            TypeDemand { name: name.clone(), gpus }
        };
        self.types = capacity.types.iter().map(whole).collect();
    }

    fn cpu_bounds(
        &self,
        job: &Job,
        tasks: Bounds,
        partition: &Partition,
        capacity: Option<&Capacity>,
    ) -> Bounds {
        let default = partition.default_cpus_per_gpu.filter(|_| !job.given(Field::CpusPerTask));
        let per_gpu = job.cpus_per_gpu.map(u64::from).or(default).unwrap_or(0);
        let sharers = if job.overcommit { self.nodes } else { tasks };
        let cpus = sharers
            .scaled(job.cpus_per_task.unwrap_or(1).into())
            .at_least(self.nodes.scaled(job.cpus_per_node.unwrap_or(1).into()))
            .at_least(self.gpus.scaled(per_gpu))
            .at_least(Bounds::exactly(job.min_cpus.unwrap_or(0).into()));
        capacity.filter(|_| self.whole_nodes).map_or(cpus, |capacity| capacity.cpus.times(self.nodes))
    }

    fn memory_bounds(&self, job: &Job, partition: &Partition, capacity: Option<&Capacity>) -> Bounds {
        let amount = |memory| match memory {
            Memory::PerNode(0) | Memory::PerCpu(0) => {
                capacity.map_or(Bounds::default(), |capacity| capacity.memory.times(self.nodes))
            }
            Memory::PerNode(each) => self.nodes.scaled(each),
            Memory::PerCpu(each) => self.cpus.scaled(each),
        };
        let stated = job.memory.filter(|_| job.given(Field::Memory));
        let default = partition.default_memory_per_gpu.filter(|_| stated.is_none());
        match job.memory_per_gpu.or(default).filter(|_| self.gpus.max > 0) {
            Some(each) => self.gpus.scaled(each).at_least(stated.map(amount).unwrap_or_default()),
            None => amount(stated.or(partition.default_memory).unwrap_or(Memory::PerNode(0))),
        }
    }
}

impl Job {
    pub(super) fn gets_whole_nodes(&self, partition: &Partition) -> bool {
        partition.exclusive || self.core_spec || self.sharing == Some(Sharing::Exclusive)
    }
}
