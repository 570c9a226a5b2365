//! How many nodes, tasks and GPUs of one model Slurm may make of a request.

use super::Bounds;
use super::room::Room;
use crate::cluster::Partition;
use crate::job::{Asked, AskedModel, Field, Job};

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
    let bounds = match job.max_nodes.map(u64::from) {
        Some(max) => Bounds { min: stated.max(needed.min(max)), max },
        None => Bounds { min: stated.max(needed), max: widest(job, asked, cpus, partition, room) },
    };
    bounds.capped(room.map_or(u64::MAX, |room| room.nodes))
}

/// On a busy cluster Slurm takes the least that a node may give, from as many nodes as it needs.
fn widest(job: &Job, asked: &Asked, cpus: u64, partition: &Partition, room: Option<&Room>) -> u64 {
    let tasks_together =
        u64::from(job.tasks_per_node.or(job.tasks_per_gpu).filter(|_| !job.spread).unwrap_or(1).max(1));
    let cpus_together = tasks_together * u64::from(job.cpus_per_task.unwrap_or(1).max(1));
    let for_cpus = if job.overcommit { asked.tasks.max(cpus) } else { cpus.div_ceil(cpus_together) };
    // A whole node gives all its GPUs, unless it lacks the CPUs or memory to go with them.
    let by_gpu = job.cpus_per_gpu.is_some()
        || job
            .memory_per_gpu
            .or(partition.default_cpus_per_gpu)
            .or(partition.default_memory_per_gpu)
            .is_some();
    let whole = room.filter(|_| job.gets_whole_nodes(partition) && !by_gpu && job.tasks.is_none());
    let for_gpus = |model: &AskedModel| match whole {
        Some(room) => model.nodes_at(asked, room.capacity(model.name.as_deref()).min),
        None => model
            .total(asked)
            .div_ceil(model.least_per_node().max(model.per_task.saturating_mul(tasks_together))),
    };
    let tasks = job.tasks.filter(|_| job.given(Field::Tasks)).map_or(u64::MAX, u64::from);
    let spread = asked.models.iter().map(for_gpus).fold(for_cpus, u64::max).min(tasks);
    // A partition's MinNodes is waived for some QOS, so it raises only the most.
    spread.max(partition.min_nodes.into()).max(job.listed_nodes())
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
#[cold]
fn socket_bounds(job: &Job, model: &AskedModel, nodes: Bounds, room: Option<&Room>) -> Bounds {
    let stated = u64::from(job.sockets_per_node.unwrap_or(1));
    let Some(room) = room else { return Bounds::exactly(stated) };
    let name = model.name.as_deref();
    let cpus = (u64::from(job.min_cpus.unwrap_or(1)) / nodes.min).max(job.cpus_per_node.unwrap_or(1).into());
    let min = stated.min(room.sockets_with(name, cpus)).min(room.capacity(name).min / model.per_socket);
    let several_cpus =
        cpus > 1 || job.min_cpus.map(u64::from) > Some(nodes.min) || job.cpus_per_gpu > Some(1);
    Bounds { min: min.max(1), max: if several_cpus { stated.max(room.most_sockets()) } else { stated } }
}
