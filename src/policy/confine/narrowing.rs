//! One way to narrow a request.

use crate::cluster::{Partition, Text};
use crate::job::{Asked, Field, Fields, Job};
use crate::policy::search::edits;
use crate::{counted, printable};

/// A longer list of nodes is only counted in a message.
const LONGEST_LIST: usize = 60;

#[derive(Clone, Default)]
pub struct Narrowing<'a> {
    /// The partitions that stay, unless all do.
    pub partitions: Option<Vec<&'a Partition>>,
    pub gpu_type: Option<&'a str>,
    /// A list of nodes, and how many they are.
    pub excluded: Option<(Text, u64)>,
    pub most_nodes: Option<u64>,
    /// With a cap, more nodes than the job asks for at least. Rules then count the GPUs of them all.
    pub least_nodes: Option<u64>,
    /// With a fixed number of nodes. Without it, some releases give GPUs to tasks that the job does not have.
    pub tasks_per_node: Option<u32>,
    /// The rest leaves no nodes that meet the job's `--prefer`.
    pub drops_preference: bool,
    /// Slurm would not heed the cap beside `--spread-job`.
    pub drops_spread: bool,
}

impl Narrowing<'_> {
    /// The narrower job, and the fields in which it differs.
    pub fn applied(&self, job: &Job, asked: &Asked) -> (Job, Fields) {
        let (mut job, mut changed) = (job.clone(), Fields::empty());
        if let Some(partitions) = &self.partitions {
            changed |= edits::put_partitions(&mut job, partitions);
        }
        if let Some(gpu_type) = self.gpu_type {
            changed |= edits::name_type(&mut job, asked, gpu_type);
        }
        if let Some((nodes, _)) = &self.excluded {
            let all =
                job.excluded_nodes.as_ref().map_or(nodes.clone(), |own| format!("{own},{nodes}").into());
            changed |= job.put(Field::ExcludedNodes, |job| &mut job.excluded_nodes, Some(all));
        }
        if self.drops_preference {
            changed |= job.put(Field::Prefer, |job| &mut job.prefer, None);
        }
        if let Some(most) = self.most_nodes {
            // Of a range, Slurm takes as many nodes as it can, unless it is told not to.
            job.fewest_nodes |= !takes_most_nodes(&job) && most > self.least_nodes.unwrap_or(asked.nodes);
            let least = self.least_nodes.or(job.min_nodes.map(u64::from)).unwrap_or(asked.nodes);
            changed |= edits::put_nodes(&mut job, least, most);
        }
        if self.tasks_per_node.is_some() {
            changed |= job.put(Field::TasksPerNode, |job| &mut job.tasks_per_node, self.tasks_per_node);
        }
        job.spread &= !self.drops_spread;
        (job, changed)
    }

    /// What the job is confined to.
    pub fn describe(&self) -> String {
        let partitions = self.partitions.as_ref().map(|partitions| {
            let names: Vec<_> = partitions.iter().map(|partition| partition.name.as_str()).collect();
            format!("partition{} {}", if names.len() == 1 { "" } else { "s" }, names.join(","))
        });
        let excluded = self.excluded.as_ref().map(|(nodes, count)| match nodes.len() {
            ..=LONGEST_LIST => format!("nodes other than {nodes}"),
            _ => format!("all but {}", counted(*count, "node")),
        });
        let nodes = self.most_nodes.map(|most| match self.least_nodes {
            None => format!("at most {}", counted(most, "node")),
            Some(least) if least < most => format!("{least} to {most} nodes"),
            Some(_) => counted(most, "node"),
        });
        let tasks = self.tasks_per_node.map(|each| format!("{} per node", counted(each.into(), "task")));
        let parts = [partitions, self.gpu_type.map(|name| format!("{name} GPUs")), excluded, nodes, tasks];
        let limits = Vec::from_iter(parts.into_iter().flatten()).join(" and ");
        let dropped = [(self.drops_preference, "--prefer"), (self.drops_spread, "--spread-job")];
        let dropped = Vec::from_iter(dropped.into_iter().filter_map(|(is, option)| is.then_some(option)));
        match (printable(&limits), dropped.join(" and ")) {
            (limits, dropped) if dropped.is_empty() => limits.into(),
            (limits, dropped) if limits.is_empty() => format!("its nodes without {dropped}"),
            (limits, dropped) => format!("{limits}, without {dropped}"),
        }
    }
}

/// The job wants as many nodes as it can get, and not as few as it needs.
pub fn takes_most_nodes(job: &Job) -> bool {
    !job.fewest_nodes && (job.max_nodes.is_some() || (job.spread && job.given(Field::Tasks)))
}
