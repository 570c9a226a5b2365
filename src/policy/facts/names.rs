//! The name and type of everything that a rule can read.

use once_cell::sync::Lazy;

use super::Measure::{Asked, Max, Min};
use super::{Fact, Measure, Member};
use crate::job::{Field, Fields, TRES_LISTS};
use crate::policy::decision::Code;
use crate::policy::value::{TEXT, Type, Words};

pub struct Name {
    /// A `*` stands for a GPU model.
    pub path: &'static str,
    pub source: Source,
    pub ty: Type,
    /// The options behind it, for `has` and `update.sets`.
    pub fields: Fields,
    /// The error that fits a refusal on its account.
    pub code: Option<Code>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Fact(Fact),
    OfType(Measure),
    Member(Member),
    /// It has no value of its own, only fields.
    Group,
}

const PARTITION: Type = Type::Text(Words::Partition);
const MODEL: Type = Type::Text(Words::Model);
const LOWER: Type = Type::Text(Words::Lower);
const FORM: Type = Type::Text(Words::OneOf(&["job", "node", "socket", "task", "tasks-per-gpu"]));
const SHARING: Type = Type::Text(Words::OneOf(&["exclusive", "oversubscribe", "user", "mcs", "topo"]));

pub static NAMES: Lazy<Vec<Name>> =
    Lazy::new(|| [amounts(), choices(), surroundings()].into_iter().flatten().collect());

fn fact(path: &'static str, fact: Fact, ty: Type) -> Name {
    Name { path, source: Source::Fact(fact), ty, fields: Fields::empty(), code: None }
}

impl Name {
    fn from(self, fields: impl Into<Fields>) -> Self {
        Self { fields: fields.into(), ..self }
    }

    fn code(self, code: Code) -> Self {
        Self { code: Some(code), ..self }
    }
}

#[rustfmt::skip]
fn amounts() -> Vec<Name> {
    use Type::{Bool, Int, Memory, Time};
    let gpus = |path, source, ty| Name { path, source, ty, fields: Fields::empty(), code: Some(Code::Gres) };
    let cpus = Field::CpusPerTask | Field::CpusPerGpu | Field::CpusPerNode | Field::MinCpus;
    vec![
        gpus("job.gpus", Source::Group, Int).from(TRES_LISTS | Field::TasksPerGpu),
        gpus("job.gpus.asked", Source::Fact(Fact::Gpus(Asked)), Int),
        gpus("job.gpus.min", Source::Fact(Fact::Gpus(Min)), Int),
        gpus("job.gpus.max", Source::Fact(Fact::Gpus(Max)), Int),
        gpus("job.gpus.per_node.asked", Source::Fact(Fact::GpusPerNode(Asked)), Int),
        gpus("job.gpus.per_node.min", Source::Fact(Fact::GpusPerNode(Min)), Int),
        gpus("job.gpus.per_node.max", Source::Fact(Fact::GpusPerNode(Max)), Int),
        gpus("job.gpus.by_type.*.asked", Source::OfType(Asked), Int),
        gpus("job.gpus.by_type.*.min", Source::OfType(Min), Int),
        gpus("job.gpus.by_type.*.max", Source::OfType(Max), Int),
        gpus("job.gpus.types", Source::Fact(Fact::GpuTypes), Type::list(MODEL)),
        gpus("job.gpus.possible_types", Source::Fact(Fact::PossibleGpuTypes), Type::list(MODEL)),
        gpus("job.gpus.untyped", Source::Fact(Fact::UntypedGpus), Int),
        gpus("job.gpus.form", Source::Fact(Fact::GpuForm), FORM),
        gpus("job.gres", Source::Fact(Fact::Gres), Type::map(Int)),
        fact("job.nodes", Fact::Nodes, Int).from(Field::MinNodes | Field::MaxNodes).code(Code::Nodes),
        fact("job.max_nodes", Fact::MaxNodes, Int).code(Code::Nodes),
        fact("job.tasks", Fact::Tasks, Int).from(Field::Tasks).code(Code::Tasks),
        fact("job.tasks_per_node", Fact::TasksPerNode, Int).from(Field::TasksPerNode).code(Code::Tasks),
        fact("job.cpus", Fact::Cpus, Int).from(cpus).code(Code::Cpus),
        fact("job.max_cpus", Fact::MaxCpus, Int).code(Code::Cpus),
        fact("job.cpus_per_task", Fact::CpusPerTask, Int).from(Field::CpusPerTask).code(Code::Cpus),
        fact("job.cpus_per_node", Fact::CpusPerNode, Int).from(Field::CpusPerNode).code(Code::Cpus),
        fact("job.cpus_per_gpu", Fact::CpusPerGpu, Int).from(Field::CpusPerGpu).code(Code::Cpus),
        fact("job.memory", Fact::Memory, Memory).from(Field::Memory | Field::MemoryPerGpu).code(Code::Memory),
        fact("job.max_memory", Fact::MaxMemory, Memory).code(Code::Memory),
        fact("job.memory_per_node", Fact::MemoryPerNode, Memory).from(Field::Memory).code(Code::Memory),
        fact("job.memory_per_cpu", Fact::MemoryPerCpu, Memory).from(Field::Memory).code(Code::Memory),
        fact("job.memory_per_gpu", Fact::MemoryPerGpu, Memory).from(Field::MemoryPerGpu).code(Code::Memory),
        fact("job.all_memory", Fact::AllMemory, Bool).code(Code::Memory),
        fact("job.time_limit", Fact::TimeLimit, Time).from(Field::TimeLimit).code(Code::Time),
        fact("job.time_min", Fact::TimeMin, Time).from(Field::TimeMin).code(Code::Time),
    ]
}

#[rustfmt::skip]
fn choices() -> Vec<Name> {
    use Type::{Bool, Int, Nodes};
    vec![
        fact("job.exclusive", Fact::Exclusive, Bool),
        fact("job.whole_nodes", Fact::WholeNodes, Bool),
        fact("job.sharing", Fact::Sharing, SHARING).from(Field::Sharing),
        fact("job.partition", Fact::Partition, PARTITION).from(Field::Partitions).code(Code::Partition),
        fact("job.partitions", Fact::Partitions, Type::list(PARTITION)).from(Field::Partitions).code(Code::Partition),
        fact("job.account", Fact::Account, LOWER).from(Field::Account).code(Code::Account),
        fact("job.qos", Fact::Qos, LOWER).from(Field::Qos).code(Code::Qos),
        fact("job.reservation", Fact::Reservation, TEXT).from(Field::Reservation),
        fact("job.constraint", Fact::Constraint, TEXT).from(Field::Constraint).code(Code::Constraint),
        fact("job.features", Fact::Features, Type::list(TEXT)).from(Field::Constraint).code(Code::Constraint),
        fact("job.prefer", Fact::Prefer, TEXT).from(Field::Prefer).code(Code::Constraint),
        fact("job.licenses", Fact::Licenses, Type::map(Int)).from(Field::Licenses).code(Code::Licenses),
        fact("job.required_nodes", Fact::RequiredNodes, Nodes).from(Field::RequiredNodes).code(Code::Unavailable),
        fact("job.excluded_nodes", Fact::ExcludedNodes, Nodes).from(Field::ExcludedNodes).code(Code::Unavailable),
        fact("job.work_dir", Fact::WorkDir, TEXT).from(Field::WorkDir),
        fact("job.name", Fact::Name, TEXT).from(Field::Name),
        fact("job.comment", Fact::Comment, TEXT).from(Field::Comment),
        fact("job.wckey", Fact::Wckey, LOWER).from(Field::Wckey),
        fact("job.dependency", Fact::Dependency, TEXT).from(Field::Dependency),
        fact("job.nice", Fact::Nice, Int).from(Field::Nice),
        fact("job.requeue", Fact::Requeue, Bool).from(Field::Requeue),
        fact("job.interactive", Fact::Interactive, Bool),
        fact("job.array", Fact::Array, Bool),
        fact("job.array_size", Fact::ArraySize, Int),
        fact("job.array_throttle", Fact::ArrayThrottle, Int),
        fact("job.heterogeneous", Fact::Heterogeneous, Bool),
        fact("job.is_update", Fact::IsUpdate, Bool),
    ]
}

#[rustfmt::skip]
fn surroundings() -> Vec<Name> {
    use Type::{Bool, Int, Memory, Nodes, Time};
    let member = |path, member, ty| Name { path, source: Source::Member(member), ty, fields: Fields::empty(), code: None };
    vec![
        fact("user.name", Fact::UserName, TEXT).code(Code::Access),
        fact("user.uid", Fact::Uid, Int).code(Code::Access),
        fact("user.group", Fact::Group, TEXT).code(Code::Access),
        fact("user.groups", Fact::Groups, Type::list(TEXT)).code(Code::Access),
        fact("user.default_account", Fact::DefaultAccount, LOWER).code(Code::Account),
        fact("cluster.name", Fact::ClusterName, TEXT),
        fact("cluster.partitions", Fact::ClusterPartitions, Type::map(Type::Partition)),
        fact("cluster.default_partition", Fact::DefaultPartition, PARTITION),
        fact("cluster.shapes", Fact::ClusterShapes, Type::list(Type::Shape)),
        fact("partition", Fact::ThisPartition, Type::Partition).code(Code::Partition),
        member("partition.name", Member::Name, PARTITION),
        member("partition.is_default", Member::IsDefault, Bool),
        member("partition.exclusive", Member::Exclusive, Bool),
        member("partition.max_time", Member::MaxTime, Time),
        member("partition.default_time", Member::DefaultTime, Time),
        member("partition.shapes", Member::Shapes, Type::list(Type::Shape)),
        member("partition.nodes", Member::Nodes, Nodes),
        member("partition.node_count", Member::NodeCount, Int),
        member("partition.cpus_per_node", Member::Cpus, Int),
        member("partition.memory_per_node", Member::Memory, Memory),
        member("partition.gpus_per_node", Member::Gpus, Int),
        member("partition.gpu_types", Member::GpuTypes, Type::list(MODEL)),
        member("partition.features", Member::Features, Type::list(TEXT)),
        member("shape.nodes", Member::Nodes, Nodes),
        member("shape.node_count", Member::NodeCount, Int),
        member("shape.partitions", Member::Partitions, Type::list(PARTITION)),
        member("shape.cpus", Member::Cpus, Int),
        member("shape.sockets", Member::Sockets, Int),
        member("shape.memory", Member::Memory, Memory),
        member("shape.gpus", Member::Gpus, Int),
        member("shape.gpus_by_type", Member::GpusByType, Type::map(Int)),
        member("shape.gpu_types", Member::GpuTypes, Type::list(MODEL)),
        member("shape.features", Member::Features, Type::list(TEXT)),
    ]
}

pub fn find(path: &str) -> Option<&'static Name> {
    NAMES.iter().find(|name| name.path == path)
}

/// The fields that may follow `path`.
pub fn children(path: &str) -> Vec<&'static str> {
    let below =
        NAMES.iter().filter_map(|name| name.path.strip_prefix(path)?.strip_prefix('.')?.split('.').next());
    let mut fields: Vec<_> = below.collect();
    fields.dedup();
    fields
}

/// Our name for a field of `job_submit.lua`'s `job_desc`, or for an option of sbatch.
pub fn lua_name(field: &str) -> Option<&'static str> {
    Some(match field {
        "tres_per_job" | "tres_per_node" | "tres_per_socket" | "tres_per_task" => "job.gpus.asked",
        "gpus_per_node" => "job.gpus.per_node.asked",
        "gpu_type" | "gpu_types" => "job.gpus.types",
        "min_nodes" | "num_nodes" => "job.nodes",
        "num_tasks" | "ntasks" => "job.tasks",
        "min_cpus" | "num_cpus" => "job.cpus",
        "pn_min_cpus" | "mincpus" => "job.cpus_per_node",
        "pn_min_memory" | "min_mem_per_node" => "job.memory_per_node",
        "min_mem_per_cpu" | "mem_per_cpu" => "job.memory_per_cpu",
        "mem_per_tres" | "mem_per_gpu" => "job.memory_per_gpu",
        "req_nodes" | "nodelist" => "job.required_nodes",
        "exc_nodes" | "exclude" => "job.excluded_nodes",
        "shared" => "job.exclusive",
        "script" => "job.interactive",
        "user" | "user_name" => "user.name",
        "user_id" => "user.uid",
        _ => return None,
    })
}
