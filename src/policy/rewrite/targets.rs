//! What a rule can rewrite, and in which ways.

use enumset::{EnumSet, EnumSetType, enum_set};

use crate::job::{Field, Fields};
use crate::policy::facts::{self, Fact, Measure};

/// The key under which a rule writes a rewrite.
#[derive(Debug, EnumSetType)]
pub enum Verb {
    Set,
    Default,
    Clamp,
    Add,
    Remove,
    Keep,
    Rename,
}

pub const VERBS: [(&str, Verb); 7] = [
    ("set", Verb::Set),
    ("default", Verb::Default),
    ("clamp", Verb::Clamp),
    ("add", Verb::Add),
    ("remove", Verb::Remove),
    ("keep", Verb::Keep),
    ("rename", Verb::Rename),
];

/// What kind of value a target takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Flag,
    /// A whole number from 1 up.
    Count,
    /// A whole number that may be 0 or less.
    Number,
    Time,
    Memory,
    Text,
    Names,
    Nodes,
}

#[derive(Debug)]
pub struct Target {
    pub key: &'static str,
    /// What it changes, as a rule would read it.
    pub fact: Fact,
    pub kind: Kind,
    pub verbs: EnumSet<Verb>,
    /// The name whose options make a `default` needless.
    pub options: &'static str,
}

const PLAIN: EnumSet<Verb> = enum_set!(Verb::Set | Verb::Default);
const AMOUNT: EnumSet<Verb> = enum_set!(Verb::Set | Verb::Default | Verb::Clamp);
const LIST: EnumSet<Verb> = enum_set!(Verb::Set | Verb::Default | Verb::Add | Verb::Remove | Verb::Keep);

const fn target(
    key: &'static str,
    fact: Fact,
    kind: Kind,
    verbs: EnumSet<Verb>,
    options: &'static str,
) -> Target {
    Target { key, fact, kind, verbs, options }
}

#[rustfmt::skip]
pub static TARGETS: [Target; 30] = [
    target("gpus", Fact::Gpus(Measure::Asked), Kind::Number, AMOUNT, "job.gpus"),
    target("gpus_per_node", Fact::GpusPerNode(Measure::Asked), Kind::Number, AMOUNT, "job.gpus"),
    target("gpu_type", Fact::GpuTypes, Kind::Text, enum_set!(Verb::Set | Verb::Default | Verb::Rename), "job.gpus"),
    target("gres", Fact::Gres, Kind::Names, enum_set!(Verb::Add | Verb::Remove), "job.gpus"),
    target("nodes", Fact::Nodes, Kind::Count, AMOUNT, "job.nodes"),
    target("tasks", Fact::Tasks, Kind::Count, AMOUNT, "job.tasks"),
    target("cpus", Fact::Cpus, Kind::Count, AMOUNT, "job.cpus"),
    target("cpus_per_task", Fact::CpusPerTask, Kind::Count, AMOUNT, "job.cpus"),
    target("cpus_per_node", Fact::CpusPerNode, Kind::Count, AMOUNT, "job.cpus"),
    target("cpus_per_gpu", Fact::CpusPerGpu, Kind::Count, AMOUNT, "job.cpus"),
    target("memory_per_node", Fact::MemoryPerNode, Kind::Memory, AMOUNT, "job.memory"),
    target("memory_per_cpu", Fact::MemoryPerCpu, Kind::Memory, AMOUNT, "job.memory"),
    target("memory_per_gpu", Fact::MemoryPerGpu, Kind::Memory, AMOUNT, "job.memory"),
    target("time_limit", Fact::TimeLimit, Kind::Time, AMOUNT, "job.time_limit"),
    target("time_min", Fact::TimeMin, Kind::Time, PLAIN, "job.time_min"),
    target("exclusive", Fact::Exclusive, Kind::Flag, PLAIN, "job.sharing"),
    target("partitions", Fact::Partitions, Kind::Names, LIST, "job.partitions"),
    target("account", Fact::Account, Kind::Text, PLAIN, "job.account"),
    target("qos", Fact::Qos, Kind::Text, PLAIN, "job.qos"),
    target("reservation", Fact::Reservation, Kind::Text, PLAIN, "job.reservation"),
    target("constraint", Fact::Constraint, Kind::Text, enum_set!(Verb::Set | Verb::Default | Verb::Add), "job.constraint"),
    target("prefer", Fact::Prefer, Kind::Text, PLAIN, "job.prefer"),
    target("licenses", Fact::Licenses, Kind::Names, LIST, "job.licenses"),
    target("required_nodes", Fact::RequiredNodes, Kind::Nodes, LIST, "job.required_nodes"),
    target("excluded_nodes", Fact::ExcludedNodes, Kind::Nodes, LIST, "job.excluded_nodes"),
    target("name", Fact::Name, Kind::Text, PLAIN, "job.name"),
    target("comment", Fact::Comment, Kind::Text, PLAIN, "job.comment"),
    target("wckey", Fact::Wckey, Kind::Text, PLAIN, "job.wckey"),
    target("nice", Fact::Nice, Kind::Number, AMOUNT, "job.nice"),
    target("requeue", Fact::Requeue, Kind::Flag, PLAIN, "job.requeue"),
];

impl Target {
    pub fn fields(&self) -> Fields {
        facts::find(self.options).map_or(Field::Name.into(), |name| name.fields)
    }
}
