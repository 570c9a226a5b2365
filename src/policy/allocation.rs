//! Runs the refusing rules on what Slurm has granted a job.

use std::collections::BTreeMap;

use super::compiled::Policy;
use super::eval::{Evaluator, Id};
use super::exemption::covering;
use super::facts::{Counts, Inputs, Scope};
use super::rule::Rule;
use super::value::{EvalContext, EvalError, Evaluated};
use crate::cluster::{Cluster, Memory, Partition, Text, TimeLimit};
use crate::job::{
    Asked, Bounds, ByType, Demand, Field, Grant, Job, NodeGrant, Owner, Sharing, Submission, TypeDemand,
    UNTYPED,
};

/// The bytes of a rule's message, and of its help, that are kept.
const MAX_TEXT: usize = 512;

/// More MB than any job has.
const ALL_MEMORY: u64 = 1 << 40;

/// A rule that an allocation breaks.
#[derive(Clone, Debug, PartialEq)]
pub struct Breach {
    pub rule: Text,
    pub audit: bool,
    pub message: String,
    pub help: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    pub breaches: Vec<Breach>,
    /// The rules that failed on the job, or needed a user or a cluster that is not yet known.
    pub unjudged: Vec<Text>,
    /// More may be found once the user and the cluster are known.
    pub lacks_facts: bool,
}

/// The rules that `grant` breaks. The job of `submission` names only the partition and QOS that it runs in.
///
/// Slurm no longer shows all of the request as it was sent. And a rule may compare what was asked, such as
/// `job.gpus.asked` on the fewest nodes of `-N1-4`, with what was granted on more. So a rule counts only
/// if it refuses both the least and the most that the job can have asked for.
pub fn check_allocation(
    policy: &Policy,
    cluster: Option<&Cluster>,
    submission: Submission,
    owner: &dyn Owner,
    grant: &Grant,
) -> Findings {
    let mut findings = Findings::default();
    let rules = policy.phases().1.iter().filter(|rule| rule.judges_allocations());
    if rules.clone().next().is_none() || (submission.privileged && policy.settings.exempt_root) {
        return findings;
    }
    let (inputs, context) = (Inputs { cluster, submission: &submission, owner }, EvalContext::default());
    let job = &submission.job;
    let partition = cluster.zip(job.partitions.as_ref()).and_then(|(cluster, name)| cluster.partition(name));
    findings.lacks_facts = cluster.is_none() && job.sharing == Some(Sharing::Exclusive);
    let (least, most) = (least_request(job, partition), most_request(job, grant));
    let granted = exact_demand(&least, grant, partition);
    // Where Slurm counts no memory, a job that names none may use all there is.
    let memory =
        if granted.memory.max == 0 { Bounds { min: ALL_MEMORY, max: ALL_MEMORY } } else { granted.memory };
    let is_told_by_most = memory == granted.memory && job.time_min.is_none();
    let most_asked = Asked::of(&most).map(|asked| with_granted_gpus(asked, &granted));
    let counts = [
        Counts::granted(Asked::of(&least), granted.clone()),
        Counts::granted(most_asked, Demand { memory, ..granted }),
    ];
    let scopes = [(&least, &counts[0]), (&most, &counts[1])]
        .map(|(job, counts)| Scope::new(inputs, job, counts, &context));
    let [least, most] = scopes.each_ref().map(|scope| Evaluator::new(&policy.program, scope));
    let teller = if is_told_by_most { &most } else { &least };
    for rule in rules {
        let name = &policy.names[usize::from(rule.name)];
        // The rules of one preset share a name.
        if findings.breaches.last().is_some_and(|breach| breach.rule == name) {
            continue;
        }
        match refuses_both(rule, &least, &most) {
            Ok(false) => {}
            Ok(true) => findings.breaches.push(Breach {
                rule: name.clone(),
                audit: rule.audit,
                message: text(teller, rule.message).unwrap_or_else(|| "the site's policy applies".into()),
                help: text(teller, rule.help).unwrap_or_default(),
            }),
            Err(error) => {
                findings.lacks_facts |= *error == EvalError::NotYetKnown;
                findings.unjudged.push(name.clone());
            }
        }
    }
    findings.unjudged.dedup();
    findings
}

impl Rule {
    fn judges_allocations(&self) -> bool {
        self.denies.is_some() && self.on.is_none() && !self.reads_lost_facts
    }
}

impl Policy {
    /// The refusing rules that never see an allocation, or only with some of their conditions.
    pub fn rules_for_requests_only(&self) -> Vec<&Text> {
        let rules = self.rules.iter().filter(|rule| rule.denies.is_some() && !rule.judges_allocations());
        let mut names: Vec<_> = rules.map(|rule| &self.names[usize::from(rule.name)]).collect();
        names.dedup();
        names
    }
}

fn refuses_both(rule: &Rule, one: &Evaluator, other: &Evaluator) -> Evaluated<bool> {
    Ok(one.test(rule.when)? && other.test(rule.when)? && covering(&rule.exemptions, one.scope)?.is_none())
}

/// A message that cannot be written must not change the verdict.
fn text(evaluator: &Evaluator, template: Option<Id>) -> Option<String> {
    let text = evaluator.text(template?).ok()?.trim();
    Some(text[..text.floor_char_boundary(MAX_TEXT)].to_string())
}

/// `job` without what Slurm may have added: its own count of tasks, and the partition's exclusive use.
fn least_request(job: &Job, partition: Option<&Partition>) -> Job {
    let may_be_imposed = partition.is_none_or(|partition| partition.exclusive);
    Job {
        tasks: job.tasks.filter(|_| !job.defaulted.contains(Field::Tasks)),
        sharing: job.sharing.filter(|_| !may_be_imposed),
        ..job.clone()
    }
}

/// `job`, had it asked for as many nodes as it got, and for more time than Slurm may have left it.
fn most_request(job: &Job, grant: &Grant) -> Job {
    let time_limit = if job.time_min.is_some() { Some(TimeLimit::Unlimited) } else { job.time_limit };
    Job { time_limit, ..grant.request_of(job) }
}

/// GPUs by socket or by task come to more where Slurm uses more of those.
fn with_granted_gpus(mut asked: Asked, granted: &Demand) -> Asked {
    if asked.gpus > 0 && !granted.whole_nodes {
        asked.gpus = granted.gpus.max;
        asked.gpus_per_node = asked.gpus.div_ceil(asked.nodes);
        for asked in asked.types.iter_mut().filter(|asked| asked.gpus > 0) {
            asked.gpus = asked.name.as_ref().map_or(granted.gpus, |name| granted.gpus_of(name)).max;
        }
    }
    asked
}

/// Bounds that leave no room, in the terms of a request: that is, before Slurm rounds CPUs up.
fn exact_demand(job: &Job, grant: &Grant, partition: Option<&Partition>) -> Demand {
    let exactly = |count| Bounds { min: count, max: count };
    let gpus = grant.total(NodeGrant::all_gpus);
    let per_node = grant.runs.iter().map(|run| run.each.all_gpus());
    let (granted_cpus, granted_memory) = (grant.total(|node| node.cpus), grant.total(|node| node.memory));
    let cpus = if grant.whole_nodes {
        granted_cpus
    } else {
        needed_cpus(&grant.request_of(job), gpus, partition).max(grant.unrounded_cpus).min(granted_cpus)
    };
    let memory = match job.memory {
        Some(Memory::PerCpu(each)) if granted_memory <= each.saturating_mul(granted_cpus) => {
            granted_memory.min(each.saturating_mul(cpus))
        }
        _ => granted_memory,
    };
    let mut types: BTreeMap<_, _> =
        grant.by_type(|node| &node.gpus).into_iter().map(|(name, count)| (name, exactly(count))).collect();
    // A share is no whole GPU, but it does use a card.
    for name in [grant.by_type(|node| &node.shards), grant.by_type(|node| &node.mps)]
        .into_iter()
        .flat_map(ByType::into_keys)
    {
        types.entry(name).or_insert(Bounds { min: 0, max: 1 });
    }
    types.remove(UNTYPED);
    Demand {
        gpus: exactly(gpus),
        gpus_per_node: Bounds { min: per_node.clone().min().unwrap_or(0), max: per_node.max().unwrap_or(0) },
        types: types.into_iter().map(|(name, gpus)| TypeDemand { name, gpus }).collect(),
        any_type: 0,
        nodes: exactly(grant.total(|_| 1)),
        cpus: exactly(cpus),
        memory: exactly(memory),
        time: job.time_limit,
        whole_nodes: grant.whole_nodes,
        is_schedulable: true,
    }
}

/// The CPUs that the job's options come to.
fn needed_cpus(job: &Job, gpus: u64, partition: Option<&Partition>) -> u64 {
    let default = partition.and_then(|partition| partition.default_cpus_per_gpu);
    let per_gpu = job.cpus_per_gpu.map(u64::from).or(default.filter(|_| !job.given(Field::CpusPerTask)));
    Asked::of(job).map_or(0, |asked| asked.cpus).max(gpus.saturating_mul(per_gpu.unwrap_or(0)))
}
