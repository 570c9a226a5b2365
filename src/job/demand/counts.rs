//! How many nodes, tasks and GPUs of one model Slurm may make of a request.

use super::Bounds;
use super::room::Room;
use crate::cluster::{Memory, Partition};
use crate::job::{Asked, AskedModel, Field, Job, constraint};

impl AskedModel {
    /// Every node of a job needs a GPU of each model that the job names.
    pub(super) fn least_per_node(&self) -> u64 {
        self.per_node.max(self.per_socket).max(self.per_task).max(1)
    }

    /// The GPUs that do not grow with the nodes.
    fn total(&self, asked: &Asked) -> u64 {
        self.per_job.max(self.per_task.saturating_mul(asked.tasks))
    }

    /// The nodes that hold the total, at `capacity` each. A task's GPUs lie on one node.
    fn nodes_at(&self, asked: &Asked, capacity: u64) -> u64 {
        self.total(asked).div_ceil((capacity - capacity % self.per_task.max(1)).max(1))
    }
}

pub fn node_bounds(job: &Job, asked: &Asked, partition: &Partition, room: Option<&Room>) -> Bounds {
    let stated = asked.nodes.max(job.nodes_from_tasks().unwrap_or(0).into());
    if let Some(model) = asked.models.iter().find(|model| model.per_job > 0 && model.per_node > 0) {
        return Bounds::exactly(model.per_job.div_ceil(model.per_node).max(stated));
    }
    let cpus = job.cpus_of_tasks(asked).max(job.min_cpus.unwrap_or(0).into());
    let needed = room.map_or(0, |room| {
        let for_gpus = |model: &AskedModel| model.nodes_at(asked, room.capacity(model.name.as_deref()).max);
        asked.models.iter().map(for_gpus).fold(cpus.div_ceil(room.cpus.max.max(1)), u64::max)
    });
    let stated_most = job.max_nodes.map_or(u64::MAX, u64::from);
    // Of a range, Slurm takes as many nodes as it can.
    let takes_most = job.max_nodes.is_some() && !job.fewest_nodes;
    let max =
        if takes_most { stated_most } else { widest(job, asked, cpus, partition, room).min(stated_most) };
    Bounds { min: stated.max(needed.min(stated_most)), max }.capped(room.map_or(u64::MAX, |room| room.nodes))
}

/// On a busy cluster Slurm takes the least that a node may give, from as many nodes as it needs.
fn widest(job: &Job, asked: &Asked, cpus: u64, partition: &Partition, room: Option<&Room>) -> u64 {
    let whole = room
        .filter(|_| job.gets_whole_nodes(partition))
        .and_then(|room| Some((room, usable_cpus(job, partition, room)?)));
    let per_task = u64::from(job.cpus_per_task.unwrap_or(1).max(1));
    let ratio = job.tasks_per_node.or(job.tasks_per_gpu).filter(|_| !job.spread).map(u64::from);
    let tasks_together = ratio.or(whole.map(|(_, cpus)| cpus / per_task)).unwrap_or(1).max(1);
    let cpus_together = tasks_together * per_task;
    let for_tasks =
        if job.overcommit { asked.tasks } else { job.cpus_of_tasks(asked).div_ceil(cpus_together) };
    // Slurm adds up the CPUs by GPU to a least count for the job, and may look for them on further nodes.
    let least_gpus = asked.models.iter().map(AskedModel::least_per_node).fold(0, u64::saturating_add);
    let cpus = cpus.max(job.cpus_of_gpus(asked.gpus));
    let for_cpus = for_tasks.max(cpus.div_ceil(cpus_together.max(job.cpus_of_gpus(least_gpus))));
    let for_gpus = |model: &AskedModel| {
        let by_task = model.least_per_node().max(model.per_task.saturating_mul(tasks_together));
        match whole.map(|(room, _)| room.capacity(model.name.as_deref()).min) {
            Some(capacity) => {
                model.nodes_at(asked, if model.per_task > 0 { capacity.min(by_task) } else { capacity })
            }
            None => model.total(asked).div_ceil(by_task),
        }
    };
    let tasks = job.tasks.filter(|_| job.given(Field::Tasks)).map_or(u64::MAX, u64::from);
    let spread = asked.models.iter().map(for_gpus).fold(for_cpus, u64::max).min(tasks);
    // `--contiguous` fills the gaps in a node list.
    let listed = match job.listed_nodes() {
        listed @ 2.. if job.contiguous => room.map_or(listed, |room| room.nodes),
        listed => listed,
    };
    let counted = job.constraint.iter().chain(&job.prefer).map(|wanted| constraint::counted_nodes(wanted));
    // A partition's MinNodes is waived for some QOS, so it raises only the most.
    counted.fold(spread.max(listed).max(partition.min_nodes.into()), u64::max)
}

/// The CPUs that a job can surely use on a whole node; `None` if its options may leave more unused.
fn usable_cpus(job: &Job, partition: &Partition, room: &Room) -> Option<u64> {
    let by_gpu = job.memory_per_gpu.or(partition.default_cpus_per_gpu).or(partition.default_memory_per_gpu);
    if job.spread || job.core_spec || by_gpu.is_some() || job.cpus_per_gpu.or(job.tasks_per_socket).is_some()
    {
        return None;
    }
    let in_memory = match job.memory.or(partition.default_memory) {
        Some(Memory::PerCpu(each @ 1..)) => room.memory.min / each,
        _ => u64::MAX,
    };
    Some(room.cores_of_a_socket().min(in_memory))
}

pub fn task_bounds(job: &Job, asked: &Asked, nodes: Bounds) -> Bounds {
    let filled = nodes.scaled(job.tasks_per_node.unwrap_or(1).into());
    match job.tasks {
        // Slurm 22.05 fills every node up to `--ntasks-per-node`, whatever `-n` says.
        Some(tasks) => Bounds { min: tasks.into(), max: asked.tasks.max(filled.max) },
        None => filled.at_least(Bounds::exactly(asked.tasks)),
    }
}

pub fn model_bounds(
    job: &Job,
    asked: &Asked,
    model: &AskedModel,
    nodes: Bounds,
    tasks: Bounds,
    room: Option<&Room>,
) -> Bounds {
    let gpus = nodes.scaled(model.per_node).at_least(tasks.scaled(model.per_task));
    if model.per_socket > 0 {
        let by_socket = nodes.times(socket_bounds(job, model, nodes, room)).scaled(model.per_socket);
        // Beside GPUs by socket, a total is only a wish.
        return gpus.at_least(by_socket).at_least(Bounds { min: 0, max: model.per_job });
    }
    if model.per_job == 0 {
        return gpus;
    }
    // Slurm 22.05 falls short of the totals of several models on several nodes. Newer releases give
    // each node a GPU, even past the total.
    let falls_short = asked.models.len() > 1 && nodes.min > 1;
    let min = if falls_short { model.per_job.min(nodes.min) } else { model.per_job };
    let total = Bounds { min, max: model.per_job.max(nodes.max) };
    // Beside GPUs by task, slurmctld replaces a total that does not match.
    if model.per_task > 0 { gpus.union(total) } else { gpus.at_least(total) }
}

/// On how many sockets of a node the job gets its GPUs by socket.
///
/// Slurm makes do with the sockets that have enough such GPUs, and may serve just those, or all those,
/// on which the job has a CPU.
fn socket_bounds(job: &Job, model: &AskedModel, nodes: Bounds, room: Option<&Room>) -> Bounds {
    let stated = u64::from(job.sockets_per_node.unwrap_or(1));
    let Some(room) = room else { return Bounds::exactly(stated) };
    let name = model.name.as_deref();
    let cpus = (u64::from(job.min_cpus.unwrap_or(1)) / nodes.min).max(job.cpus_per_node.unwrap_or(1).into());
    let min = stated.min(room.sockets_with(name, cpus)).min(room.capacity(name).min / model.per_socket);
    let several_cpus =
        cpus > 1 || job.min_cpus.map(u64::from) > Some(nodes.min) || job.cpus_per_gpu > Some(1);
    let most = room.most_sockets_with(name);
    Bounds { min: min.max(1), max: if several_cpus { most } else { stated.min(most) }.max(min).max(1) }
}
