//! Runs the refusing rules on what Slurm has granted a job.

use super::compiled::Policy;
use super::eval::{Evaluator, Id};
use super::facts::{Counts, Inputs, Scope};
use super::rule::Rule;
use super::value::{EvalContext, Evaluated};
use crate::cluster::{Cluster, Memory, Text, TimeLimit};
use crate::job::{Asked, Bounds, Demand, Field, Grant, Job, NodeGrant, Owner, Submission, TypeDemand};

/// The bytes of a rule's message, and of its help, that are kept.
const MAX_TEXT: usize = 512;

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
}

/// The rules that `grant` breaks. The job of `submission` names only the partition and QOS that it runs in.
///
/// A rule may compare what was asked, such as `job.gpus.asked` for the fewest nodes of `-N1-4`, with what
/// was granted on more nodes. So it counts only if it also refuses a request for just this allocation.
pub fn check_allocation(
    policy: &Policy,
    cluster: Option<&Cluster>,
    submission: &Submission,
    owner: &dyn Owner,
    grant: &Grant,
) -> Findings {
    let mut findings = Findings::default();
    let rules = policy.phases().1.iter().filter(|rule| rule.judges_allocations());
    if rules.clone().next().is_none() || (submission.privileged && policy.settings.exempt_root) {
        return findings;
    }
    let (inputs, context) = (Inputs { cluster, submission, owner }, EvalContext::default());
    let exact = request_for(&submission.job, grant);
    let granted = exact_demand(&exact, grant, cluster);
    let counts = [Counts::granted(granted.clone()), Counts::granted(granted)];
    let scopes = [(&submission.job, &counts[0]), (&exact, &counts[1])]
        .map(|(job, counts)| Scope::new(inputs, job, counts, &context));
    let [as_asked, as_granted] = scopes.each_ref().map(|scope| Evaluator::new(&policy.program, scope));
    for rule in rules {
        let name = &policy.names[usize::from(rule.name)];
        // The rules of one preset share a name.
        if findings.breaches.last().is_some_and(|breach| breach.rule == name) {
            continue;
        }
        match refuses_both(rule, &as_asked, &as_granted) {
            Ok(false) => {}
            Ok(true) => findings.breaches.push(Breach {
                rule: name.clone(),
                audit: rule.audit,
                message: text(&as_granted, rule.message),
                help: text(&as_asked, rule.help),
            }),
            Err(_) => findings.unjudged.push(name.clone()),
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
    Ok(one.test(rule.when)? && other.test(rule.when)?)
}

/// A message that cannot be written must not change the verdict.
fn text(evaluator: &Evaluator, template: Option<Id>) -> String {
    let text = template.and_then(|id| evaluator.text(id).ok()).unwrap_or_default().trim();
    text[..text.floor_char_boundary(MAX_TEXT)].to_string()
}

/// `job`, had it asked for as many nodes as it got.
fn request_for(job: &Job, grant: &Grant) -> Job {
    let nodes = u32::try_from(grant.total(|_| 1)).ok();
    let mut exact = Job { min_nodes: nodes, max_nodes: nodes, ..job.clone() };
    exact.defaulted.remove(Field::MinNodes);
    // Slurm may have cut such a job's time, and it keeps no note of what was asked.
    if job.time_min.is_some() {
        exact.time_limit = Some(TimeLimit::Unlimited);
    }
    exact
}

/// Bounds that leave no room, in the terms of a request: that is, before Slurm rounds CPUs up.
fn exact_demand(job: &Job, grant: &Grant, cluster: Option<&Cluster>) -> Demand {
    let exactly = |count| Bounds { min: count, max: count };
    let gpus = grant.total(NodeGrant::all_gpus);
    let per_node = grant.runs.iter().map(|run| run.each.all_gpus());
    let (granted_cpus, granted_memory) = (grant.total(|node| node.cpus), grant.total(|node| node.memory));
    let cpus = if grant.whole_nodes {
        granted_cpus
    } else {
        needed_cpus(job, gpus, cluster).max(grant.unrounded_cpus).min(granted_cpus)
    };
    let memory = match job.memory {
        Some(Memory::PerCpu(each)) if granted_memory <= each.saturating_mul(granted_cpus) => {
            granted_memory.min(each.saturating_mul(cpus))
        }
        _ => granted_memory,
    };
    let types = grant.by_type(|node| &node.gpus).into_iter().filter(|(name, _)| !name.is_empty());
    Demand {
        gpus: exactly(gpus),
        gpus_per_node: Bounds { min: per_node.clone().min().unwrap_or(0), max: per_node.max().unwrap_or(0) },
        types: types.map(|(name, count)| TypeDemand { name, gpus: exactly(count) }).collect(),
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
fn needed_cpus(job: &Job, gpus: u64, cluster: Option<&Cluster>) -> u64 {
    let partition = cluster.zip(job.partitions.as_ref()).and_then(|(cluster, name)| cluster.partition(name));
    let default = partition.and_then(|partition| partition.default_cpus_per_gpu);
    let per_gpu = job.cpus_per_gpu.map(u64::from).or(default.filter(|_| !job.given(Field::CpusPerTask)));
    Asked::of(job).map_or(0, |asked| asked.cpus).max(gpus.saturating_mul(per_gpu.unwrap_or(0)))
}
