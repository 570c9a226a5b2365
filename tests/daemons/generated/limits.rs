//! Under ordinary presets no job is granted more than they allow, and with `confine` nearly every request
//! that stock Slurm runs within the limits still runs.
//!
//! Each cluster is made up from the seed, and gets the same requests under each policy.

use std::collections::HashMap;
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;

use super::layouts::{self, Layout};
use super::settings::{random, setting};
use super::site::{stuck, watch_queue};
use super::stories::Story;
use crate::limits::grant::Grant;
use crate::support::{ALLOCATIONS, Lab, project_file, wait_until};

/// How many requests a cluster gets, and how many of them are queued at once.
const PER_CLUSTER: u64 = 250;
const ROUND: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Policy {
    Stock,
    Plain,
    Confine,
}

/// What came of a request.
struct Outcome {
    /// What the clients said.
    said: String,
    was_queued: bool,
    /// It was cancelled while it waited, though Slurm had not given up on it.
    may_have_started: bool,
    grant: Option<Grant>,
    /// The least number of nodes in the request as it started.
    asked_nodes: u64,
    /// The GPUs of the node on which it got most.
    most_gpus: u64,
}

#[derive(Debug, Default)]
struct Tally {
    requests: usize,
    with_updates: usize,
    ran_plain: usize,
    ran_confined: usize,
    /// Without `confine`, amounts per node took these past a limit per GPU as they spread.
    spread_past_a_share: usize,
    /// With it, these passed such a limit by CPUs that they had not asked for.
    given_more_cpus: usize,
    lawful_in_stock: usize,
    breaches: usize,
    missed: usize,
}

#[test]
fn limits_hold_and_lawful_jobs_run() {
    let (mut random, mut left) = (random(), setting("GRESGATE_JOBS", PER_CLUSTER));
    let mut tally = Tally::default();
    while left > 0 {
        let (layout, count) = (layouts::make_up(&mut random), left.min(PER_CLUSTER));
        let stories: Vec<_> = (0..count).map(|_| Story::make_up(&mut random)).collect();
        left -= count;
        println!("{layout}");
        try_cluster(&layout, &Vec::from_iter(&stories), random.fork(), &mut tally);
        println!("{tally:?}");
    }
    assert_eq!(tally.breaches, 0);
    // In one cluster's few requests, chance alone can make a few misses.
    assert!(tally.missed <= (tally.lawful_in_stock / 50).max(5), "fewer than 98% of the lawful requests ran");
    assert!(
        tally.ran_plain * 6 > tally.requests && tally.lawful_in_stock > tally.ran_plain,
        "too few jobs ran"
    );
}

fn try_cluster(layout: &Layout, stories: &[&Story], load: Rng, tally: &mut Tally) {
    let lab = layout.start();
    let [plain, confined] =
        [Policy::Plain, Policy::Confine].map(|policy| run(&lab, policy, stories, Some(load.clone())));
    // The plain policy rewrites nothing, so what ran under it has run as in stock Slurm.
    let refused = stories.iter().zip(&plain).filter(|(_, plain)| plain.grant.is_none());
    let refused = Vec::from_iter(refused.map(|(story, _)| *story));
    let mut stock = run(&lab, Policy::Stock, &refused, Some(load)).into_iter();
    for ((&story, plain), mut confined) in stories.iter().zip(plain).zip(confined) {
        // Of a job that was updated, stock Slurm has not shown whether the first request was lawful.
        let counts = story.updates.is_empty() || confined.was_queued;
        let unjudged = plain.grant.clone().or_else(|| stock.next().unwrap().grant);
        let mut lawful = unjudged.filter(|grant| counts && is_lawful(story, grant));
        // Slurm starts some jobs only by luck. So one that was queued and did not run is compared on equal terms.
        if lawful.is_some() && confined.was_queued && confined.grant.is_none() {
            let alone = |policy| run(&lab, policy, &[story], None).remove(0);
            lawful = alone(Policy::Stock).grant.filter(|grant| is_lawful(story, grant));
            if lawful.is_some() && confined.may_have_started {
                confined = alone(Policy::Confine);
            }
        }
        tally.requests += 1;
        tally.with_updates += usize::from(!story.updates.is_empty());
        tally.ran_plain += usize::from(plain.grant.is_some());
        tally.ran_confined += usize::from(confined.grant.is_some());
        tally.lawful_in_stock += usize::from(lawful.is_some());
        tally.check(Policy::Plain, story, &plain, layout);
        tally.check(Policy::Confine, story, &confined, layout);
        if let Some(grant) = lawful.filter(|_| confined.grant.is_none()) {
            tally.missed += 1;
            println!("MISSED {story}\n  {grant:?}\n  {}", confined.said);
        }
    }
}

impl Tally {
    fn check(&mut self, policy: Policy, story: &Story, outcome: &Outcome, layout: &Layout) {
        let Some(grant) = &outcome.grant else { return };
        let is_shared = !story.to_string().replace("--exclusive=", "").contains("excl");
        let mut broken = grant.gpu_breaches(story.user);
        if is_shared && !grant.share_breaches().is_empty() {
            let shares = without_slurms_cpus(story, grant, outcome.most_gpus, layout).share_breaches();
            if policy == Policy::Plain && grant.nodes > outcome.asked_nodes {
                self.spread_past_a_share += 1;
            } else if !shares.is_empty() {
                broken.extend(shares);
            } else if policy == Policy::Confine {
                self.given_more_cpus += 1;
                println!("MORE CPUS {story}\n  {grant:?}");
            }
        }
        if !broken.is_empty() {
            self.breaches += 1;
            println!("BREACH {policy:?} {broken:?}: {story}\n  {grant:?}\n  {}", outcome.said);
        }
    }
}

fn is_lawful(story: &Story, grant: &Grant) -> bool {
    // Such a job asks for two days, and gets less only by chance.
    let was_cut_short = story.has("--time-min") && (grant.gpus.contains_key("h100") || grant.has_shares);
    let is_fair = story.has("--exclusive ") || grant.share_breaches().is_empty();
    !was_cut_short && is_fair && grant.gpu_breaches(story.user).is_empty()
}

/// A grant without the CPUs that Slurm adds of its own accord, as docs/requests.md lists them.
fn without_slurms_cpus(story: &Story, grant: &Grant, most_gpus: u64, layout: &Layout) -> Grant {
    // Slurm rounds up to whole cores, and adds any number of CPUs for binding.
    let spare = if story.has("enforce-binding") { grant.cpus } else { grant.nodes * (layout.threads - 1) };
    // With CPUs by GPU, it may give each node those of the node with most GPUs, of the job's whole total, or
    // of both sockets.
    let most_gpus = if story.has("--gpus=") { grant.all_gpus() } else { most_gpus };
    let is_by_gpu = story.has("--cpus-per-gpu")
        || story.has("CpusPerTres")
        || layout.to_string().contains("DefCpuPerGPU");
    let sockets = if story.has("--gpus-per-socket") { 2 } else { 1 };
    let counted = if is_by_gpu { grant.nodes * most_gpus * sockets } else { grant.all_gpus() };
    let spare = spare + (grant.cpus * (counted - grant.all_gpus())).div_ceil(counted.max(1));
    let cpus = grant.cpus.saturating_sub(spare).max(1);
    let is_per_cpu = story.has("MinMemoryCPU") || !(story.has("--mem=") || story.has("--mem-per-gpu"));
    let memory = if is_per_cpu { grant.memory * cpus / grant.cpus } else { grant.memory };
    Grant { cpus, memory, ..grant.clone() }
}

/// Without a `load`, the cluster is idle throughout.
fn run(lab: &Lab, policy: Policy, stories: &[&Story], mut load: Option<Rng>) -> Vec<Outcome> {
    put_in_force(lab, policy);
    let (mut sent, mut cancelled) = (Vec::new(), HashMap::new());
    for (number, round) in stories.chunks(ROUND).enumerate() {
        // In one round of five each job has the cluster to itself. In the others, jobs of root's take
        // parts of the nodes for as long as anything else can start.
        let load = load.as_mut().filter(|_| number % 5 != 1);
        let is_idle = load.is_none();
        let blockers = load.map(|load| layouts::occupy(lab, load)).unwrap_or_default();
        sent.extend(
            round.iter().map(|story| story.send(lab, if is_idle { "--dependency=singleton" } else { "" })),
        );
        cancelled.extend(drain(lab, blockers));
    }
    let last = lab.root().sbatch("--partition=cpu --output=/dev/null").job_id();
    lab.wait_record(ALLOCATIONS, |record| record["job_id"] == last);
    let records = lab.records(ALLOCATIONS);
    let starts: HashMap<_, _> = records
        .iter()
        .filter(|record| record["event"] == "start")
        .map(|start| (start["job_id"].as_u64(), start))
        .collect();
    let outcome = |(job, said): (Option<u32>, String)| {
        let start = job.and_then(|job| starts.get(&Some(job.into())));
        let asked_nodes = start.and_then(|start| start["request"]["min_nodes"].as_u64()).unwrap_or(1);
        let nodes = start.into_iter().flat_map(|start| start["nodes"].as_array().unwrap());
        let gpus = nodes
            .filter_map(|alike| Some(alike["gpus"].as_object()?.values().filter_map(Value::as_u64).sum()));
        let (grant, most_gpus) = (start.map(|start| grant(start)), gpus.max().unwrap_or(0));
        let reason = job.filter(|_| start.is_none()).and_then(|job| cancelled.get(&job.to_string()));
        let may_have_started = reason.is_some_and(|reason| !reason.contains("BadConstraints"));
        let said = said + reason.map_or("", String::as_str);
        Outcome { said, was_queued: job.is_some(), may_have_started, grant, asked_nodes, most_gpus }
    };
    sent.into_iter().map(outcome).collect()
}

fn put_in_force(lab: &Lab, policy: Policy) {
    let rules = project_file("tests/data/limits/policy.toml");
    let text = match policy {
        Policy::Stock => "version = 1\n".into(),
        Policy::Plain => rules,
        Policy::Confine => format!("confine = true\n{rules}"),
    };
    let mark =
        format!("[[rule]]\nname = 'mark'\nwhen = 'job.name == \"mark\"'\nwarn = 'this is {policy:?}'\n");
    // An enforced rule of any kind has the hook complete updates, which stock Slurm does not do.
    lab.write("gresgate.toml", &if policy == Policy::Stock { text } else { text + &mark });
    wait_until("the policy to load", || {
        let said = lab.user("bob").sbatch("--test-only --partition=cpu --job-name=mark").stderr;
        if policy == Policy::Stock {
            !said.contains("this is")
        } else {
            said.contains(&format!("this is {policy:?}"))
        }
    });
}

/// Waits until every job has run, or has been cancelled as one that seems never to. Returns the reasons
/// for which those were waiting.
fn drain(lab: &Lab, mut blockers: Vec<String>) -> HashMap<String, String> {
    // Longer than the scheduler takes to try every job again.
    const PATIENCE: Duration = Duration::from_millis(2500);
    let mut cancelled = HashMap::new();
    watch_queue(lab, |queue, still| {
        let rows = queue.lines().map(|line| Vec::from_iter(line.splitn(3, ' ')));
        let rows: Vec<_> = rows.filter(|row| blockers.iter().all(|blocker| blocker != row[0])).collect();
        let ended = match blockers.is_empty() {
            _ if rows.iter().any(|row| row[1] != "PENDING") => return,
            false => std::mem::take(&mut blockers),
            // Slurm gives some such jobs no reason.
            true if still > 4 * PATIENCE => rows.iter().take(1).map(|row| row[0].into()).collect(),
            true if still > PATIENCE => stuck(queue).into_iter().map(String::from).collect(),
            true => return,
        };
        for row in rows.iter().filter(|row| ended.iter().any(|job| job == row[0])) {
            cancelled.insert(row[0].to_string(), format!("({})", row[2]));
        }
        if !ended.is_empty() {
            lab.root().run(&format!("scancel {}", ended.join(" ")));
        }
    });
    cancelled
}

fn grant(start: &Value) -> Grant {
    let mut grant = Grant {
        partition: start["partition"].as_str().unwrap().into(),
        minutes: start["time_limit"]["minutes"].as_u64().unwrap_or(u64::MAX),
        ..Grant::default()
    };
    for alike in start["nodes"].as_array().unwrap() {
        let nodes = alike["count"].as_u64().unwrap();
        grant.nodes += nodes;
        grant.cpus += nodes * alike["cpus"].as_u64().unwrap();
        grant.memory += nodes * alike["memory"].as_u64().unwrap();
        grant.has_shares |= alike.get("shards").or(alike.get("mps")).is_some();
    }
    let gpus = start["granted"].as_object().unwrap().iter();
    grant.gpus = gpus
        .map(|(name, count)| (name.clone(), count.as_u64().unwrap()))
        .filter(|(_, count)| *count > 0)
        .collect();
    grant
}
