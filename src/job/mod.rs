//! A job's request, in the same terms on every Slurm release.

mod asked;
mod constraint;
mod demand;
mod field;
mod leftover;
mod licenses;
mod mishap;
mod model;
mod nodes;
mod rewrite;
pub mod sbatch;
#[cfg(test)]
mod tests;
mod tres;

use std::collections::HashSet;
use std::ops::Not;

use serde::{Deserialize, Serialize};

pub use asked::{Asked, AskedModel, MAX_MODELS, Unreadable};
pub use demand::{Bounds, Demand, ModelDemand};
pub use field::{Field, Fields};
pub use leftover::Keeps;
pub use licenses::licenses;
pub use mishap::{GRES_FIELDS, Mishap, Snag, Snags, mishaps};
pub use model::{FalseModel, false_model};
pub use nodes::{TooManyNodes, too_many_nodes};
pub use tres::TRES_LISTS;

use crate::cluster::{Cluster, Memory, Partition, Text, TimeLimit};

/// What a job asks for. `None` means that nothing was given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// The job's owner.
    pub uid: u32,
    pub gid: u32,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_dir: Option<Text>,
    /// Names, separated by commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitions: Option<Text>,
    /// In lower case, as Slurm takes it; so are `qos` and `wckey`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub qos: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constraint: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefer: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wckey: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependency: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub licenses: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required_nodes: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excluded_nodes: Option<Text>,
    /// The indexes of an array, such as `1-3`. Of a queued one, those that this record stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub array: Option<Text>,

    // TRES lists in any release's spelling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tres_per_job: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tres_per_node: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tres_per_socket: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tres_per_task: Option<Text>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_nodes: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_nodes: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks_per_node: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks_per_socket: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks_per_gpu: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sockets_per_node: Option<u32>,
    /// The job's least CPU count, which clients work out from the other options.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_cpus: Option<u32>,
    /// Only `scontrol update NumCPUs` sets this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cpus: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus_per_task: Option<u32>,
    /// `--mincpus`. Clients also copy `--cpus-per-task` here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus_per_node: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus_per_gpu: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    /// MB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_per_gpu: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit: Option<TimeLimit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_min: Option<TimeLimit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sharing: Option<Sharing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nice: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue: Option<bool>,

    /// Tasks may share CPUs.
    #[serde(skip_serializing_if = "Not::not")]
    pub overcommit: bool,
    /// `--spread-job`.
    #[serde(skip_serializing_if = "Not::not")]
    pub spread: bool,
    /// `--contiguous`.
    #[serde(skip_serializing_if = "Not::not")]
    pub contiguous: bool,
    /// `--use-min-nodes`.
    #[serde(skip_serializing_if = "Not::not")]
    pub fewest_nodes: bool,
    /// The job sets cores aside, for which Slurm gives it whole nodes.
    #[serde(skip_serializing_if = "Not::not")]
    pub core_spec: bool,
    /// The job has no batch script.
    #[serde(skip_serializing_if = "Not::not")]
    pub interactive: bool,
    /// The job's place in a heterogeneous job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub component: Option<u32>,
    /// The fields whose value Slurm or its client filled in, where the values alone do not show it.
    #[serde(skip_serializing_if = "Fields::is_empty")]
    pub defaulted: Fields,
}

/// Passes the names of a job's texts to the macro `then`.
macro_rules! with_texts {
    ($then:ident) => {
        $then!(name comment work_dir partitions account qos reservation constraint prefer wckey dependency
            licenses required_nodes excluded_nodes array tres_per_job tres_per_node tres_per_socket tres_per_task)
    };
}

fn total_len(texts: &[&Option<Text>]) -> usize {
    texts.iter().filter_map(|text| text.as_ref()).map(|text| text.len()).sum()
}

impl Job {
    /// The bytes of all its texts.
    pub fn text_len(&self) -> usize {
        macro_rules! sum {
            ($($text:ident)*) => { total_len(&[$(&self.$text),*]) };
        }
        with_texts!(sum)
    }

    /// The partitions that the job names.
    pub fn partition_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.partitions.as_deref().unwrap_or_default().split(',').filter(|name| !name.is_empty())
    }

    /// The partitions in which the job can start, each once, less any that `cluster` does not know.
    pub fn destinations<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Partition> {
        let names = self.partition_names();
        let unnamed =
            names.clone().next().is_none().then(|| cluster.partition_for(self.reservation.as_deref()));
        let named = names.filter_map(|name| cluster.partition(name));
        let mut seen = HashSet::new();
        let all = named.chain(unnamed.flatten()).map(|partition| cluster.destination(partition));
        all.filter(move |partition| seen.insert(&partition.name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sharing {
    /// The bare `--exclusive`.
    Exclusive,
    Oversubscribe,
    User,
    Mcs,
    Topo,
}

/// A job to be judged: a new one, or a queued one as an update would leave it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Submission {
    pub job: Job,
    pub update: Option<Box<Update>>,
    /// Root or SlurmUser sent it.
    pub privileged: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Update {
    pub job_id: u32,
    /// The job as it stands.
    pub old: Job,
    /// The fields that the update names, whether or not their values differ.
    pub sets: Fields,
    /// The job has not started, so it may still be rewritten.
    pub pending: bool,
    #[serde(skip_serializing_if = "Snags::is_empty")]
    pub snags: Snags,
    pub keeps: Keeps,
}

/// A user as the name service knows them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub name: Text,
    /// The primary group first.
    pub groups: Vec<Text>,
}

/// What is known of a job's owner. A policy asks only for what its rules reach.
pub trait Owner {
    /// `None` while the name service has not answered.
    fn identity(&self) -> Option<&Identity>;
    /// `None` without accounting, or where the owner has none.
    fn default_account(&self) -> Option<Text>;
    /// Whether Slurm will drop this account, which the owner lacks, and use the default.
    fn drops_account(&self, _account: &str, _partition: &str) -> bool {
        false
    }
    /// The QOS of a job that names none.
    fn default_qos(&self, account: Option<&str>, partition: &str) -> Option<Text>;
}
