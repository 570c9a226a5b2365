//! Advice in the words of `scontrol update`.

use enumset::enum_set;

use super::help::LONGEST;
use crate::cluster::Memory;
use crate::job::{Asked, Field, Fields, Job, Resource, TresList, sbatch};
use crate::policy::search::edits::put_nodes;
use crate::printable;

/// The fields that [`word`] can spell.
pub const SPELT: Fields = {
    use Field::*;
    enum_set!(
        Partitions
            | TresPerJob
            | TresPerNode
            | TresPerSocket
            | TresPerTask
            | MinNodes
            | MaxNodes
            | Tasks
            | TasksPerNode
            | CpusPerTask
            | CpusPerNode
            | MinCpus
            | Memory
            | TimeLimit
    )
};

/// What to set, in place of the values that the update gave these `fields` of `job`, to get `instead`.
pub fn for_update(job: &Job, instead: &Job, fields: Fields) -> Option<String> {
    let changed = (job.differences(instead) & fields).into_iter();
    let mut words: Vec<_> = changed.map(|field| word(job, instead, field)).collect::<Option<_>>()?;
    words.dedup();
    let help = format!("set {}", sbatch::quoted(&words));
    (help.len() <= LONGEST && !words.is_empty()).then(|| printable(&help).into())
}

fn word(job: &Job, instead: &Job, field: Field) -> Option<String> {
    let as_for_sbatch = |key| Some(format!("{key}={}", sbatch::option(instead, field)?.split_once('=')?.1));
    let list = |key| {
        let prefix = prefix(job.tres(field)?)?;
        let item = |(item, given): (&Resource, Option<&str>)| match (given, &item.kind) {
            (Some(given), _) => given.to_owned(),
            (None, Some(kind)) => format!("{prefix}{}:{kind}:{}", item.name, item.count),
            (None, None) => format!("{prefix}{}:{}", item.name, item.count),
        };
        Some(format!("{key}={}", Vec::from_iter(instead.tres(field)?.with_spellings().map(item)).join(",")))
    };
    match field {
        Field::Partitions => as_for_sbatch("Partition"),
        Field::TresPerNode => as_for_sbatch("Gres"),
        Field::TresPerJob => list("TresPerJob"),
        Field::TresPerSocket => list("TresPerSocket"),
        Field::TresPerTask => list("TresPerTask"),
        Field::MinNodes | Field::MaxNodes => as_for_sbatch("NumNodes"),
        Field::Tasks => as_for_sbatch("NumTasks"),
        Field::TasksPerNode => as_for_sbatch("TasksPerNode"),
        Field::CpusPerTask => as_for_sbatch("CPUsPerTask"),
        Field::CpusPerNode => as_for_sbatch("MinCPUsNode"),
        Field::MinCpus => as_for_sbatch("NumCPUs"),
        Field::TimeLimit => as_for_sbatch("TimeLimit"),
        Field::Memory => Some(match instead.memory? {
            Memory::PerNode(each) => format!("MinMemoryNode={each}"),
            Memory::PerCpu(each) => format!("MinMemoryCPU={each}"),
        }),
        _ => None,
    }
}

/// What the user put before `gpu`, which differs between releases.
fn prefix(list: &TresList) -> Option<&str> {
    let (_, given) = list.with_spellings().find(|(item, _)| item.is_gpu())?;
    Some(given?.split_once("gpu")?.0)
}

/// For an update that would leave more nodes than tasks: the words of `scontrol update` that put it right.
/// `accepts` judges the job that would come of setting some fields too.
pub fn for_tasks_of_update(job: &Job, accepts: impl Fn(Job, Field) -> bool) -> Option<String> {
    let Asked { nodes, tasks, .. } = Asked::of(job).ok()?;
    let (mut more, mut fewer) = (job.clone(), job.clone());
    more.put(Field::Tasks, |job| &mut job.tasks, u32::try_from(nodes).ok());
    put_nodes(&mut fewer, tasks, tasks);
    match (accepts(more, Field::Tasks), accepts(fewer, Field::MinNodes)) {
        (true, true) => Some(format!("set NumTasks={nodes} to use every node, or NumNodes={tasks}")),
        (true, false) => Some(format!("set NumTasks={nodes} to use every node")),
        (false, true) => Some(format!("set NumNodes={tasks}")),
        (false, false) => None,
    }
}
