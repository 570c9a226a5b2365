//! The built-in rule: a job may not ask for more nodes than it has tasks.

use std::fmt;

use super::{Asked, Field, Job};
use crate::counted;
use crate::hostlist::HostList;

/// A request that would leave nodes without a task. It displays as the reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooManyNodes {
    nodes: u64,
    tasks: u64,
    cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    Count,
    List,
    Gpus { total: u64, per_node: u64 },
}

/// Finds a task count below the least node count, the length of `-w`, or the nodes that the GPU
/// options force. A `-w` that is longer than `-N` does not count where Slurm picks from it.
pub fn too_many_nodes(job: &Job) -> Option<TooManyNodes> {
    let tasks = u64::from(job.tasks.filter(|_| !job.defaulted.contains(Field::Tasks))?);
    let counted = (job.min_nodes.map_or(1, u64::from), Cause::Count);
    let is_pool = |listed| job.picks_from_list && job.min_nodes.is_some_and(|least| listed > least.into());
    let listed = (Some(job.listed_nodes()).filter(|&listed| !is_pool(listed)).unwrap_or(0), Cause::List);
    let forced = if job.tres_per_job.is_some() && job.tres_per_node.is_some() { forced(job) } else { None };
    // Clients copy the other two into the node count, so of equals the later is the cause.
    let (nodes, cause) = [counted, listed].into_iter().chain(forced).max_by_key(|(nodes, _)| *nodes)?;
    (tasks > 0 && nodes > tasks).then_some(TooManyNodes { nodes, tasks, cause })
}

fn forced(job: &Job) -> Option<(u64, Cause)> {
    let types = Asked::of(job).ok()?.types;
    let both = types.iter().filter(|gpu_type| gpu_type.per_job > 0 && gpu_type.per_node > 0);
    both.map(|gpu_type| {
        (
            gpu_type.per_job.div_ceil(gpu_type.per_node),
            Cause::Gpus { total: gpu_type.per_job, per_node: gpu_type.per_node },
        )
    })
    .max_by_key(|(nodes, _)| *nodes)
}

impl Job {
    /// How many nodes `-w` names; 0 without it, or if only Slurm can read it.
    pub fn listed_nodes(&self) -> u64 {
        let list = self.required_nodes.as_deref().and_then(|list| HostList::parse(list).ok());
        list.map_or(0, |list| list.distinct() as u64)
    }
}

impl TooManyNodes {
    /// It has more nodes, or more of them without a task.
    pub fn exceeds(&self, other: &Self) -> bool {
        self.nodes > other.nodes || self.nodes - self.tasks > other.nodes - other.tasks
    }

    /// What to type instead: options for sbatch, or with `update` words for `scontrol update`.
    pub fn help(&self, update: bool) -> String {
        let Self { nodes, tasks, cause } = *self;
        let more = if update { format!("set NumTasks={nodes}") } else { format!("ask for -n{nodes}") };
        let fewer = match cause {
            Cause::Count if update => format!("NumNodes={tasks}"),
            Cause::Count => format!("-N{tasks}"),
            Cause::List => {
                format!(
                    "name at most {} in {}",
                    counted(tasks, "node"),
                    if update { "ReqNodeList" } else { "-w" }
                )
            }
            Cause::Gpus { per_node, .. } => {
                format!("at most {} in all", counted(per_node.saturating_mul(tasks), "GPU"))
            }
        };
        format!("{more} to use every node, or {fewer}")
    }
}

impl fmt::Display for TooManyNodes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (nodes, tasks) = (self.nodes, counted(self.tasks, "task"));
        write!(f, "more nodes than tasks: ")?;
        match self.cause {
            Cause::Count => write!(f, "{nodes} nodes requested for {tasks}"),
            Cause::List => write!(f, "the node list names {nodes} nodes for {tasks}"),
            Cause::Gpus { total, per_node } => {
                write!(f, "{total} GPUs at {per_node} per node take {nodes} nodes for {tasks}")
            }
        }
    }
}
