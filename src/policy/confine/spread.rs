//! What a job's CPUs and memory come to when Slurm spreads it over more nodes than it asks for.
//!
//! `--mem` holds on every node, and so does `-c` without `-n`. `--gpus=4 --mem=128G` asks for 32G per GPU,
//! but gets 128G per GPU if a busy cluster has only one GPU free on each node.

use crate::cluster::Memory;
use crate::job::{Asked, Demand, Field, Job};
use crate::policy::facts::Counts;
use crate::policy::rule::Rule;
use crate::policy::search::{Refusing, Trials};
use crate::policy::value::Evaluated;

/// A quick look at the options. False if the job surely gets no more CPUs or memory on more nodes.
pub fn may_spread(job: &Job, counts: &Counts) -> bool {
    let is_fixed = job.max_nodes.is_some_and(|most| most <= job.min_nodes.unwrap_or(1));
    let memory_is_fixed = job.memory_per_gpu.is_some() || matches!(job.memory, Some(Memory::PerCpu(1..)));
    let grows = || !(memory_is_fixed && job.given(Field::Tasks) && !job.given(Field::CpusPerNode));
    let is_divisible = |asked: &Asked| {
        let parts = asked.tasks.max(asked.cpus / u64::from(job.cpus_per_task.unwrap_or(1).max(1)));
        let listed = job.required_nodes.is_some() || job.constraint.is_some() || job.prefer.is_some();
        job.max_nodes.is_some()
            || listed
            || parts > asked.nodes
            || asked.types.iter().any(|of| of.per_job > 1)
    };
    !is_fixed && counts.of(job).as_ref().is_ok_and(is_divisible) && grows()
}

/// The first `most` of the confining rules that refuse `job` on as many nodes as it can get, and the job there.
pub fn spread_breaks<'a>(
    trials: &Trials<'a>,
    job: &Job,
    most: usize,
) -> Evaluated<Option<(Refusing<'a>, Job)>> {
    let (minds, counts) = (|rule: &Rule| rule.confines && rule.reads_amounts, Counts::default());
    if !trials.rules().any(|(_, rule)| minds(rule)) || !may_spread(job, &counts) {
        return Ok(None);
    }
    let Ok(asked) = counts.of(job) else { return Ok(None) };
    let widest = Demand::anywhere(job, asked, Some(trials.cluster)).nodes.max;
    if widest <= asked.nodes {
        return Ok(None);
    }
    let (mut spread, nodes) = (job.clone(), Some(u32::try_from(widest).unwrap_or(u32::MAX)));
    spread.rewrite(Field::MinNodes, |job| (job.min_nodes, job.max_nodes) = (nodes, nodes));
    let rules = trials.refusing(&spread, &Counts::default(), minds, most)?;
    Ok((!rules.is_empty()).then_some((rules, spread)))
}
