//! Every name: those of `job::fields`, and those that are worked out from several fields or from the site.

use once_cell::sync::Lazy;

use super::fields;
use super::name::{AMOUNT, CPU_OPTIONS, GPU_TYPE, LOWER, MEMORY_OPTIONS, Name, PARTITION, PLAIN, Source};
use crate::cluster::{PARTITION_FLAGS, PARTITION_STATES};
use crate::job::{Field, Fields, TRES_LISTS};
use crate::policy::decision::Code;
use crate::policy::facts::{Measure, Member, Read, Setting, clock, gpus, job, rights, site, size};
use crate::policy::rewrite::{self, Kind, Target, Verb, apply, cpus};
use crate::policy::value::Type::{Bool, Int, Memory, Nodes, Time};
use crate::policy::value::{TEXT, Type, Words};

const FORM: Type = Type::Text(Words::OneOf(&["job", "node", "socket", "task", "tasks-per-gpu"]));
const SHARING_WORDS: &[&str] = &["exclusive", "oversubscribe", "user", "mcs", "topo"];
const SHARING: Type = Type::Text(Words::OneOf(SHARING_WORDS));

pub static NAMES: Lazy<Vec<Name>> = Lazy::new(|| {
    [gres(), totals(), fields::names(), others(), owner(), now(), site(), settings()]
        .into_iter()
        .flatten()
        .collect()
});

pub fn find(path: &str) -> Option<&'static Name> {
    NAMES.iter().find(|name| name.path == path)
}

/// Whether `read` was taken from the name at `path`.
pub fn reads(path: &str, read: Read) -> bool {
    find(path).is_some_and(|name| matches!(name.source, Source::Fact(own) if std::ptr::fn_addr_eq(own, read)))
}

/// The fields that may follow `path`.
pub fn children(path: &str) -> Vec<&'static str> {
    let below =
        NAMES.iter().filter_map(|name| name.path.strip_prefix(path)?.strip_prefix('.')?.split('.').next());
    let mut fields: Vec<_> = below.collect();
    fields.dedup();
    fields
}

/// All that a rule can rewrite.
pub fn targets() -> impl Iterator<Item = (&'static Name, Target)> {
    NAMES.iter().filter_map(|name| Some((name, name.target.filter(|target| !target.verbs.is_empty())?)))
}

fn fact(path: &'static str, read: Read, ty: Type, about: &'static str) -> Name {
    Name::new(path, Source::Fact(read), ty, about)
}

#[rustfmt::skip]
fn gres() -> Vec<Name> {
    let options: Fields = TRES_LISTS | Field::TasksPerGpu;
    let of_type = |path, measure, about| Name::new(path, Source::OfType(measure), Int, about);
    let names = [
        Name::new("job.gpus", Source::Group, Int, "").given_by(options).has(gpus::any_asked),
        fact("job.gpus.asked", gpus::asked, Int, "What the GPU options add up to. `--exclusive` alone asks for none.")
            .rewrite_by(AMOUNT, Kind::Gpus, rewrite::gpus::per_job).key("gpus").default_unless(options),
        fact("job.gpus.min", gpus::min, Int, "The fewest GPUs that the job can be granted."),
        fact("job.gpus.max", gpus::max, Int, "The most GPUs that the job can be granted."),
        fact("job.gpus.max_with_components", gpus::max_with_components, Int,
            "`job.gpus.max`, plus that of the other components of a heterogeneous job. At submission, those are the earlier ones."),
        fact("job.gpus.per_node.asked", gpus::asked_per_node, Int, "The GPUs asked for, divided by the nodes.")
            .rewrite_by(AMOUNT, Kind::Gpus, rewrite::gpus::per_node).key("gpus_per_node").default_unless(options),
        fact("job.gpus.per_node.min", gpus::min_per_node, Int, "The fewest GPUs that the job can get on one of its nodes."),
        fact("job.gpus.per_node.max", gpus::max_per_node, Int, "The most GPUs that the job can get on one of its nodes."),
        of_type("job.gpus.by_type.*.asked", Measure::Asked, "The GPUs of one type that the job asks for."),
        of_type("job.gpus.by_type.*.min", Measure::Min, "The fewest GPUs of one type that the job can be granted."),
        of_type("job.gpus.by_type.*.max", Measure::Max, "The most GPUs of one type that the job can be granted."),
        fact("job.gpus.types", gpus::types, Type::list(GPU_TYPE), "The GPU types that the job names.")
            .rewrite_by(PLAIN | Verb::Rename, Kind::GpuType, rewrite::gpus::retype).key("gpu_type")
            .default_unless(options).needs_gpus(),
        fact("job.gpus.possible_types", gpus::possible_types, Type::list(GPU_TYPE),
            "The types that the job can be granted, whether it names them or not. It includes the cards of which the job gets a share."),
        fact("job.gpus.untyped", gpus::untyped, Int, "The GPUs that the job asks for without a type."),
        fact("job.gpus.shares", gpus::shares, Int, "The shards, or the percentages of a GPU under MPS, that the job asks for."),
        fact("job.gpus.form", gpus::form, FORM,
            r#"What the GPUs are asked for per: `"job"`, `"node"`, `"socket"`, `"task"`, `"tasks-per-gpu"` or `""`."#),
        fact("job.gres", gpus::other_gres, Type::map(Int), r#"The job's total of each other GRES, as in `job.gres.get("shard", 0)`."#)
            .rewrite_by(Verb::Add | Verb::Remove, Kind::OtherGres, rewrite::gpus::other_gres).default_unless(options),
    ];
    names.map(|name| name.code(Code::Gres)).into()
}

#[rustfmt::skip]
fn totals() -> Vec<Name> {
    vec![
        fact("job.nodes", size::nodes, Int, "The lower bound of `-N`, or else the length of `-w`, or else 1.")
            .given_by(Field::MinNodes | Field::MaxNodes).code(Code::Nodes).rewrite_by(AMOUNT, Kind::Count, apply::nodes),
        fact("job.max_nodes", size::max_nodes, Int, "The most nodes that the job can be granted.").code(Code::Nodes),
        fact("job.cpus", size::cpus, Int,
            "The CPUs in all: the largest of `--cpus-per-gpu` or `DefCpuPerGPU` times the GPUs, `-c` or 1 times the tasks or the room that `--ntasks-per-node` leaves for them, `--mincpus` times the nodes, what `MaxMemPerCPU` makes of the job's memory, and an update's `NumCPUs`. `has` is true for any of those options.")
            .given_by(CPU_OPTIONS).code(Code::Cpus).rewrite_by(AMOUNT, Kind::Count, cpus::in_all),
        fact("job.max_cpus", size::max_cpus, Int, "The most CPUs that the job can be granted.").code(Code::Cpus),
        fact("job.max_cpus_per_gpu", size::max_cpus_per_gpu, Int,
            "The most CPUs that the job can be granted for each GPU, however many nodes it spreads over.").code(Code::Cpus),
        fact("job.memory", size::memory, Memory,
            "The memory in all: `--mem-per-gpu` times the GPUs, `--mem` times the nodes or `--mem-per-cpu` times the CPUs, or else the partition's default. `has` is true for any of the three options.")
            .given_by(MEMORY_OPTIONS).code(Code::Memory).rewrite_by(AMOUNT, Kind::Memory, apply::memory),
        fact("job.max_memory", size::max_memory, Memory, "The most memory that the job can be granted.").code(Code::Memory),
        fact("job.max_memory_per_gpu", size::max_memory_per_gpu, Memory,
            "The most memory that the job can be granted for each GPU, however many nodes it spreads over.").code(Code::Memory),
        fact("job.memory_per_node", size::memory_per_node, Memory,
            "`job.memory` divided by the nodes, however it was asked for. `has` is true for `--mem`.")
            .given_by(Field::Memory).has(size::gives_memory_per_node).code(Code::Memory)
            .rewrite_by(AMOUNT, Kind::NodeMemory, apply::memory_per_node).default_unless(MEMORY_OPTIONS),
        fact("job.memory_per_cpu", size::memory_per_cpu, Memory,
            "`job.memory` divided by the CPUs, however it was asked for. `has` is true for `--mem-per-cpu`.")
            .given_by(Field::Memory).has(size::gives_memory_per_cpu).code(Code::Memory)
            .rewrite_by(AMOUNT, Kind::Memory, apply::memory_per_cpu).default_unless(MEMORY_OPTIONS),
        fact("job.all_memory", size::all_memory, Bool,
            "True for `--mem=0` and `--mem-per-cpu=0`. `job.memory` is then all that the nodes have.").code(Code::Memory),
        fact("job.exclusive", job::exclusive, Bool, "True for the bare `--exclusive`.")
            .rewrite_by(PLAIN, Kind::Flag, apply::exclusive).default_unless(Field::Sharing),
        fact("job.whole_nodes", size::whole_nodes, Bool, "True if the job gets whole nodes, by its options or the partition's."),
        fact("job.fits_known_nodes", size::fits_known_nodes, Bool, "True if a node that gresgate knows in the partition can take the job."),
        fact("job.sharing", job::sharing, SHARING, r#"`"exclusive"`, `"oversubscribe"`, `"user"`, `"mcs"`, `"topo"` or `""`."#)
            .given_by(Field::Sharing).rewrite_by(PLAIN, Kind::Word(SHARING_WORDS), apply::sharing),
        fact("job.partition", job::partition, PARTITION, "The partition that is being judged.")
            .given_by(Field::Partitions).code(Code::Partition),
    ]
}

#[rustfmt::skip]
fn others() -> Vec<Name> {
    vec![
        fact("job.features", job::features, Type::list(TEXT), "The names in the constraint.")
            .given_by(Field::Constraint).code(Code::Constraint).rewrite_by(Verb::Remove.into(), Kind::Names, apply::features),
        fact("job.interactive", job::interactive, Bool, "True for a job from srun or salloc, which has no batch script."),
        fact("job.array", job::array, Bool, "True for `--array`. Slurm shows a plugin the indexes only at submission."),
        fact("job.array_size", job::array_size, Int, "The tasks of the array, or 1 for another job."),
        fact("job.array_throttle", job::array_throttle, Int, "How many tasks of the array may run at once.")
            .rewrite_by(AMOUNT, Kind::Count, apply::array_throttle).default_unless(Field::Array),
        fact("job.heterogeneous", job::heterogeneous, Bool, "True for a component of a heterogeneous job."),
        fact("job.is_update", job::is_update, Bool, "True while an update is being judged."),
        fact("job.het_job_offset", job::het_job_offset, Int, "The component's place in its heterogeneous job, from 0."),
        fact("job.held", job::held, Bool, "True for a held job. Slurm lets the owner release one that a rule has held.")
            .given_by(Field::Priority).rewrite_by(Verb::Set.into(), Kind::Flag, apply::held),
        fact("job.core_spec", job::core_spec, Int, "`--core-spec`.")
            .given_by(Field::Specialized).rewrite_by(AMOUNT, Kind::Spare, apply::core_spec),
        fact("job.thread_spec", job::thread_spec, Int, "`--thread-spec`.")
            .given_by(Field::Specialized).rewrite_by(AMOUNT, Kind::Spare, apply::thread_spec),
        fact("job.alloc_node", job::alloc_node, TEXT, "The host from which the job was submitted."),
        fact("job.req_context", job::req_context, TEXT, "`--context`."),
        fact("job.cron_job", job::cron_job, Bool, "True for a job from scrontab."),
        fact("job.assoc_qos", rights::assoc_qos, Type::list(LOWER), "The QOS that the owner may use with the job's account.")
            .code(Code::Qos),
        fact("job.assoc_comment", rights::assoc_comment, TEXT, "The comment of the owner's association with the job's account."),
        fact("job.qos_limits", rights::qos_limits, rights::qos_limits_type(), "The [limits](#qos-limits-and-reservations) of the job's QOS."),
    ]
}

#[rustfmt::skip]
fn owner() -> Vec<Name> {
    vec![
        fact("user.name", job::user_name, TEXT, "The login name of the job's owner.").code(Code::Access).needs_identity(),
        fact("user.uid", job::uid, Int, "The owner's user id.").code(Code::Access),
        fact("user.gid", job::gid, Int, "The group id under which the job runs.").code(Code::Access),
        fact("user.group", job::group, TEXT, "The owner's primary group.").code(Code::Access).needs_identity(),
        fact("user.groups", job::groups, Type::list(TEXT), "All the owner's Unix groups, the primary one too.")
            .code(Code::Access).needs_identity(),
        fact("user.default_account", job::default_account, LOWER, "The owner's default account, from accounting.")
            .code(Code::Account),
        fact("user.accounts", rights::accounts, Type::list(LOWER), "All the owner's accounts.").code(Code::Account),
        fact("user.partitions", rights::partitions, Type::list(PARTITION),
            "The partitions that take the owner's jobs, by their state, `RootOnly`, `AllowGroups` and lists of accounts and QOS.")
            .code(Code::Partition).needs_identity(),
    ]
}

#[rustfmt::skip]
fn now() -> Vec<Name> {
    vec![
        fact("now.seconds", clock::seconds, Int, "The time of the decision, in seconds since 1970."),
        fact("now.date", clock::date, TEXT, r#"Its date in the controller's time zone, as in `now.date < "2027-03-01"`."#),
        fact("now.month", clock::month, Int, "Its month, from 1."),
        fact("now.day", clock::day, Int, "Its day of the month."),
        fact("now.weekday", clock::weekday, Type::Text(Words::OneOf(clock::WEEKDAYS)), r#"`"Mon"` to `"Sun"`."#),
        fact("now.hour", clock::hour, Int, "Its hour, from 0 to 23."),
        fact("now.minute", clock::minute, Int, "Its minute."),
    ]
}

/// The reference describes these in a table of their own.
#[rustfmt::skip]
fn site() -> Vec<Name> {
    let member = |path, member, ty| Name::new(path, Source::Member(member), ty, "");
    vec![
        fact("cluster.name", site::name, TEXT, ""),
        fact("cluster.partitions", site::partitions, Type::map(Type::Partition), ""),
        fact("cluster.default_partition", site::default_partition, PARTITION, ""),
        fact("cluster.shapes", site::shapes, Type::list(Type::Shape), ""),
        fact("cluster.reservations", rights::reservations, rights::reservations_type(), ""),
        fact("partition", site::partition, Type::Partition, "").code(Code::Partition),
        member("partition.name", Member::Name, PARTITION),
        member("partition.is_default", Member::IsDefault, Bool),
        member("partition.exclusive", Member::Exclusive, Bool),
        member("partition.max_time", Member::MaxTime, Time),
        member("partition.default_time", Member::DefaultTime, Time),
        member("partition.shapes", Member::Shapes, Type::list(Type::Shape)),
        member("partition.nodes", Member::Nodes, Nodes),
        member("partition.node_count", Member::NodeCount, Int),
        member("partition.total_cpus", Member::TotalCpus, Int),
        member("partition.cpus_per_node", Member::Cpus, Int),
        member("partition.memory_per_node", Member::Memory, Memory),
        member("partition.gpus_per_node", Member::Gpus, Int),
        member("partition.min_gpus_per_node", Member::FewestGpus, Int),
        member("partition.gpu_types", Member::GpuTypes, Type::list(GPU_TYPE)),
        member("partition.features", Member::Features, Type::list(TEXT)),
        member("shape.nodes", Member::Nodes, Nodes),
        member("shape.node_count", Member::NodeCount, Int),
        member("shape.partitions", Member::Partitions, Type::list(PARTITION)),
        member("shape.cpus", Member::Cpus, Int),
        member("shape.sockets", Member::Sockets, Int),
        member("shape.memory", Member::Memory, Memory),
        member("shape.gpus", Member::Gpus, Int),
        member("shape.gpus_by_type", Member::GpusByType, Type::map(Int)),
        member("shape.gpu_types", Member::GpuTypes, Type::list(GPU_TYPE)),
        member("shape.features", Member::Features, Type::list(TEXT)),
    ]
}

#[rustfmt::skip]
fn settings() -> Vec<Name> {
    let setting = |path, setting, ty| Name::new(path, Source::Member(Member::Setting(setting)), ty, "");
    vec![
        setting("partition.allow_groups", Setting::AllowGroups, Type::list(TEXT)),
        setting("partition.allow_accounts", Setting::AllowAccounts, Type::list(LOWER)),
        setting("partition.deny_accounts", Setting::DenyAccounts, Type::list(LOWER)),
        setting("partition.allow_qos", Setting::AllowQos, Type::list(LOWER)),
        setting("partition.deny_qos", Setting::DenyQos, Type::list(LOWER)),
        setting("partition.allow_alloc_nodes", Setting::AllowAllocNodes, Nodes),
        setting("partition.alternate", Setting::Alternate, PARTITION),
        setting("partition.billing_weights_str", Setting::BillingWeights, TEXT),
        setting("partition.flags", Setting::Flags, Type::list(Type::Text(Words::OneOf(PARTITION_FLAGS)))),
        setting("partition.state_up", Setting::State, Type::Text(Words::OneOf(PARTITION_STATES))),
        setting("partition.qos", Setting::Qos, LOWER),
        setting("partition.min_nodes", Setting::MinNodes, Int),
        setting("partition.max_nodes", Setting::MaxNodes, Int),
        setting("partition.max_cpus_per_node", Setting::MaxCpusPerNode, Int),
        setting("partition.max_cpus_per_socket", Setting::MaxCpusPerSocket, Int),
        setting("partition.def_mem_per_cpu", Setting::DefMemPerCpu, Memory),
        setting("partition.def_mem_per_node", Setting::DefMemPerNode, Memory),
        setting("partition.max_mem_per_cpu", Setting::MaxMemPerCpu, Memory),
        setting("partition.max_mem_per_node", Setting::MaxMemPerNode, Memory),
        setting("partition.max_share", Setting::MaxShare, Int),
        setting("partition.priority_job_factor", Setting::PriorityJobFactor, Int),
        setting("partition.priority_tier", Setting::PriorityTier, Int),
    ]
}
