//! A job's request, in the same terms on every Slurm release.

use enumset::{EnumSet, EnumSetType};
use serde::{Deserialize, Serialize};

use crate::cluster::{Memory, Text, TimeLimit};

/// What a job asks for. `None` means that nothing was given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// The job's owner.
    pub uid: u32,
    pub gid: u32,

    pub name: Option<Text>,
    pub comment: Option<Text>,
    pub work_dir: Option<Text>,
    /// Names, separated by commas.
    pub partitions: Option<Text>,
    pub account: Option<Text>,
    pub qos: Option<Text>,
    pub reservation: Option<Text>,
    pub constraint: Option<Text>,
    pub licenses: Option<Text>,
    pub required_nodes: Option<Text>,
    pub excluded_nodes: Option<Text>,
    /// The indexes of an array, such as `1-3`.
    pub array: Option<Text>,

    // TRES lists in any release's spelling.
    pub tres_per_job: Option<Text>,
    pub tres_per_node: Option<Text>,
    pub tres_per_socket: Option<Text>,
    pub tres_per_task: Option<Text>,

    pub min_nodes: Option<u32>,
    pub max_nodes: Option<u32>,
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub tasks_per_socket: Option<u32>,
    pub tasks_per_gpu: Option<u32>,
    pub sockets_per_node: Option<u32>,
    /// The job's least CPU count, which clients work out from the other options.
    pub min_cpus: Option<u32>,
    pub cpus_per_task: Option<u32>,
    /// `--mincpus`. Clients also copy `--cpus-per-task` here.
    pub cpus_per_node: Option<u32>,
    pub cpus_per_gpu: Option<u32>,
    pub memory: Option<Memory>,
    /// MB.
    pub memory_per_gpu: Option<u64>,
    pub time_limit: Option<TimeLimit>,
    pub sharing: Option<Sharing>,

    /// The job has no batch script.
    pub interactive: bool,
    /// The job's place in a heterogeneous job.
    pub component: Option<u32>,
    /// The fields whose value Slurm filled in: only a queued job has any.
    pub defaulted: Fields,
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

/// Names a field of [`Job`] that an update or a rewrite can change.
#[derive(Debug, EnumSetType, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[enumset(serialize_repr = "list")]
pub enum Field {
    Name,
    Comment,
    WorkDir,
    Partitions,
    Account,
    Qos,
    Reservation,
    Constraint,
    Licenses,
    RequiredNodes,
    ExcludedNodes,
    TresPerJob,
    TresPerNode,
    TresPerSocket,
    TresPerTask,
    MinNodes,
    MaxNodes,
    Tasks,
    TasksPerNode,
    TasksPerSocket,
    TasksPerGpu,
    SocketsPerNode,
    MinCpus,
    CpusPerTask,
    CpusPerNode,
    CpusPerGpu,
    Memory,
    MemoryPerGpu,
    TimeLimit,
    Sharing,
}

pub type Fields = EnumSet<Field>;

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
    /// The QOS of a job that names none.
    fn default_qos(&self, account: Option<&str>, partition: &str) -> Option<Text>;
}
