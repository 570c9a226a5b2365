//! What a job can be granted on the nodes where it can land.

mod counts;
mod room;

use smallvec::SmallVec;

use self::counts::{model_bounds, node_bounds, task_bounds};
use self::room::Room;
use super::{Asked, Field, Job, Sharing};
use crate::cluster::{Cluster, Memory, Partition, Text, TimeLimit};

/// The least and the most that a job can be granted, whether the cluster is idle or busy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub min: u64,
    pub max: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    pub gpus: Bounds,
    pub gpus_per_node: Bounds,
    /// Each model that the job names or may be given.
    pub models: SmallVec<[ModelDemand; 4]>,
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
    pub lands: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ModelDemand {
    pub name: Text,
    pub gpus: Bounds,
}

impl Bounds {
    const fn exactly(count: u64) -> Self {
        Self { min: count, max: count }
    }

    fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    fn plus(self, other: Self) -> Self {
        Self { min: self.min.saturating_add(other.min), max: self.max.saturating_add(other.max) }
    }

    fn times(self, other: Self) -> Self {
        Self { min: self.min.saturating_mul(other.min), max: self.max.saturating_mul(other.max) }
    }

    fn scaled(self, factor: u64) -> Self {
        self.times(Self::exactly(factor))
    }

    fn at_least(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.max(other.max) }
    }

    /// Lowers `max` to what there is, but never below `min`.
    fn capped(self, most: u64) -> Self {
        Self { min: self.min, max: self.max.min(most).max(self.min) }
    }
}

impl Demand {
    /// The demand in one partition.
    pub fn of(job: &Job, asked: &Asked, cluster: &Cluster, partition: &Partition) -> Self {
        Self::within(job, asked, partition, Room::of(job, asked, cluster, partition).as_ref())
    }

    /// The demand over all the job's partitions. Without a cluster, it follows from the options alone.
    pub fn anywhere(job: &Job, asked: &Asked, cluster: Option<&Cluster>) -> Self {
        let each = cluster.into_iter().flat_map(|cluster| {
            job.destinations(cluster).map(move |partition| Self::of(job, asked, cluster, partition))
        });
        each.reduce(Self::union).unwrap_or_else(|| Self::within(job, asked, &Partition::default(), None))
    }

    /// The bounds of one model.
    pub fn gpus_of(&self, model: &str) -> Bounds {
        self.models.iter().find(|known| known.name == model).map_or(Bounds::default(), |known| known.gpus)
    }

    /// What the job can get in either of two partitions. One where it cannot land adds nothing.
    pub fn union(mut self, other: Self) -> Self {
        if self.lands != other.lands {
            return if self.lands { self } else { other };
        }
        for model in &mut self.models {
            model.gpus = model.gpus.union(other.gpus_of(&model.name));
        }
        for model in other.models {
            if self.models.iter().all(|known| known.name != model.name) {
                self.models.push(ModelDemand { gpus: Bounds { min: 0, ..model.gpus }, ..model });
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

    fn within(job: &Job, asked: &Asked, partition: &Partition, room: Option<&Room>) -> Self {
        let nodes = node_bounds(job, asked, partition, room);
        let tasks = task_bounds(job, asked, nodes);
        let mut demand = Self {
            nodes,
            time: job.time_limit.or(partition.default_time).or(partition.max_time),
            whole_nodes: job.gets_whole_nodes(partition),
            lands: room.is_some(),
            ..Self::default()
        };
        match room {
            Some(room) if demand.whole_nodes => demand.take_whole_nodes(job, asked, tasks, room),
            _ => demand.take_asked(job, asked, tasks, room),
        }
        demand.cpus = demand.cpu_bounds(job, tasks, partition, room);
        demand.memory = demand.memory_bounds(job, partition, room);
        demand
    }

    fn take_asked(&mut self, job: &Job, asked: &Asked, tasks: Bounds, room: Option<&Room>) {
        let (nodes, mut least_per_node, mut by_node_only) = (self.nodes, 0_u64, Some(0_u64));
        for model in &asked.models {
            let capacity = room.map_or(u64::MAX, |room| room.capacity(model.name.as_deref()).max);
            let gpus = model_bounds(job, asked, model, nodes, tasks, room)
                .capped(capacity.saturating_mul(nodes.max));
            self.gpus = self.gpus.plus(gpus);
            least_per_node = least_per_node.saturating_add(model.least_per_node());
            by_node_only =
                by_node_only.filter(|_| model.per_node > 0).map(|sum| sum.saturating_add(model.per_node));
            match (&model.name, room) {
                (Some(name), _) => self.models.push(ModelDemand { name: name.clone(), gpus }),
                // Slurm refuses a request that mixes named models with unnamed ones.
                (None, Some(room)) if asked.models.len() == 1 => self.share_out(gpus, room),
                (None, _) => {}
            }
        }
        let capacity = room.map_or(u64::MAX, |room| room.gpus.max);
        let others = |nodes: u64, each: u64| (nodes - 1).saturating_mul(each);
        self.gpus_per_node = by_node_only.map(Bounds::exactly).unwrap_or_else(|| {
            let min = least_per_node.max(self.gpus.min.saturating_sub(others(nodes.max, capacity)));
            Bounds { min, max: self.gpus.max.saturating_sub(others(nodes.min, least_per_node)) }
                .capped(capacity)
        });
    }

    /// Spreads GPUs of no particular model over the models that there are.
    fn share_out(&mut self, gpus: Bounds, room: &Room) {
        for &(name, capacity) in &room.models {
            let sole = room.models.len() == 1 && capacity == room.gpus;
            let share = Bounds { min: if sole { gpus.min } else { 0 }, max: gpus.max };
            let gpus = share.capped(capacity.max.saturating_mul(self.nodes.max));
            self.models.push(ModelDemand { name: name.clone(), gpus });
        }
    }

    fn take_whole_nodes(&mut self, job: &Job, asked: &Asked, tasks: Bounds, room: &Room) {
        let least =
            |model| Bounds::exactly(model_bounds(job, asked, model, self.nodes, tasks, Some(room)).min);
        let least_in_all = asked.models.iter().map(least).fold(Bounds::default(), Bounds::plus);
        self.gpus_per_node = room.gpus;
        self.gpus = room.gpus.times(self.nodes).at_least(least_in_all);
        let whole = |&(name, capacity): &(&Text, Bounds)| {
            let named = asked.models.iter().find(|model| model.name.as_ref() == Some(name));
            let gpus = capacity.times(self.nodes).at_least(named.map(least).unwrap_or_default());
            ModelDemand { name: name.clone(), gpus }
        };
        self.models = room.models.iter().map(whole).collect();
    }

    fn cpu_bounds(&self, job: &Job, tasks: Bounds, partition: &Partition, room: Option<&Room>) -> Bounds {
        let default = partition.default_cpus_per_gpu.filter(|_| !job.given(Field::CpusPerTask));
        let per_gpu = job.cpus_per_gpu.map(u64::from).or(default).unwrap_or(0);
        let sharers = if job.overcommit { self.nodes } else { tasks };
        let cpus = sharers
            .scaled(job.cpus_per_task.unwrap_or(1).into())
            .at_least(self.nodes.scaled(job.cpus_per_node.unwrap_or(1).into()))
            .at_least(self.gpus.scaled(per_gpu))
            .at_least(Bounds::exactly(job.min_cpus.unwrap_or(0).into()));
        room.filter(|_| self.whole_nodes).map_or(cpus, |room| room.cpus.times(self.nodes))
    }

    fn memory_bounds(&self, job: &Job, partition: &Partition, room: Option<&Room>) -> Bounds {
        let amount = |memory| match memory {
            Memory::PerNode(0) | Memory::PerCpu(0) => {
                room.map_or(Bounds::default(), |room| room.memory.times(self.nodes))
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
    fn gets_whole_nodes(&self, partition: &Partition) -> bool {
        partition.exclusive || self.core_spec || self.sharing == Some(Sharing::Exclusive)
    }
}
