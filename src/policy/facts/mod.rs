//! What a rule can see: the names, and how each is read.

mod job;
mod names;
mod scope;
mod site;
mod spelling;

pub use job::minutes;
pub use names::{NAMES, Name, Source, children, find, lua_name};
pub use scope::{Case, Counts, Place, Scope};

/// Which job a fact is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum View {
    /// With the rewrites so far.
    #[default]
    Job,
    /// Before any rewrite.
    Request,
    /// Before the update.
    Old,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    Asked,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fact {
    Gpus(Measure),
    GpusPerNode(Measure),
    GpuTypes,
    /// `job.gpus.types[0]`, which needs no list.
    FirstGpuType,
    PossibleGpuTypes,
    UntypedGpus,
    GpuForm,
    Gres,
    Nodes,
    MaxNodes,
    Tasks,
    TasksPerNode,
    Cpus,
    MaxCpus,
    CpusPerTask,
    CpusPerNode,
    CpusPerGpu,
    Memory,
    MaxMemory,
    MemoryPerNode,
    MemoryPerCpu,
    MemoryPerGpu,
    AllMemory,
    GivesMemoryPerNode,
    GivesMemoryPerCpu,
    TimeLimit,
    TimeMin,
    Exclusive,
    WholeNodes,
    Sharing,
    Partition,
    Partitions,
    Account,
    Qos,
    Reservation,
    Constraint,
    Features,
    Prefer,
    Licenses,
    RequiredNodes,
    ExcludedNodes,
    WorkDir,
    Name,
    Comment,
    Wckey,
    Dependency,
    Nice,
    Requeue,
    Interactive,
    Array,
    ArraySize,
    ArrayThrottle,
    Heterogeneous,
    IsUpdate,

    Uid,
    UserName,
    Group,
    Groups,
    DefaultAccount,

    ThisPartition,
    ClusterName,
    ClusterPartitions,
    DefaultPartition,
    ClusterShapes,
}

impl Fact {
    pub fn needs_identity(self) -> bool {
        matches!(self, Self::UserName | Self::Group | Self::Groups)
    }
}

/// A field of a partition or a shape. A partition's hardware is that of all its shapes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Member {
    Name,
    IsDefault,
    Exclusive,
    MaxTime,
    DefaultTime,
    Shapes,
    Partitions,
    Nodes,
    NodeCount,
    Cpus,
    Sockets,
    Memory,
    Gpus,
    GpusByType,
    GpuTypes,
    Features,
}
