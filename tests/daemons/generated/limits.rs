//! Under ordinary presets no job is granted more than they allow, and with `confine` nearly every request
//! that stock Slurm runs within the limits still runs.
//!
//! Each cluster is made up from the seed, and gets the same requests under each policy.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::Value;

use super::layouts::{self, Layout};
use super::settings::{random, setting};
use super::site::{queue, stuck};
use super::stories::Story;
use crate::limits::grant::Grant;
use crate::support::{ALLOCATIONS, Lab, project_file, wait_for, wait_until};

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
    lawful_in_stock: usize,
}

#[test]
fn limits_hold_and_lawful_jobs_run() {
    let (mut random, mut left) = (random(), setting("GRESGATE_JOBS", PER_CLUSTER));
    let (mut tally, mut breaches, mut missed) = (Tally::default(), Vec::new(), Vec::new());
    while left > 0 {
        let (layout, count) = (layouts::make_up(&mut random), left.min(PER_CLUSTER));
        let stories: Vec<_> = (0..count).map(|_| Story::make_up(&mut random)).collect();
        left -= count;
        let (lab, stories) = (layout.start(), Vec::from_iter(&stories));
        let load = random.fork();
        let [plain, confined] =
            [Policy::Plain, Policy::Confine].map(|policy| run(&lab, policy, &stories, load.clone()));
        // The plain policy rewrites nothing, so what ran under it has run as in stock Slurm.
        let refused: Vec<_> = stories
            .iter()
            .zip(&plain)
            .filter(|(_, plain)| plain.grant.is_none())
            .map(|(story, _)| *story)
            .collect();
        let mut stock = run(&lab, Policy::Stock, &refused, load).into_iter();
        let known = (breaches.len(), missed.len());
        for ((story, plain), confined) in stories.into_iter().zip(plain).zip(confined) {
            tally.requests += 1;
            tally.with_updates += usize::from(!story.updates.is_empty());
            tally.ran_plain += usize::from(plain.grant.is_some());
            tally.ran_confined += usize::from(confined.grant.is_some());
            for (policy, outcome) in [(Policy::Plain, &plain), (Policy::Confine, &confined)] {
                let Some(grant) = &outcome.grant else { continue };
                let (mut broken, shares) = (
                    grant.gpu_breaches(story.user),
                    share_breaches(story, grant, outcome.most_gpus, &layout),
                );
                if policy == Policy::Plain && grant.nodes > outcome.asked_nodes {
                    tally.spread_past_a_share += usize::from(!shares.is_empty());
                } else {
                    broken.extend(shares);
                }
                if !broken.is_empty() {
                    breaches.push(format!(
                        "BREACH {policy:?} {broken:?}: {story}\n  {grant:?}\n  {}",
                        outcome.said
                    ));
                }
            }
            let unjudged = if plain.grant.is_some() { plain } else { stock.next().unwrap() };
            // Of a job that was updated, stock Slurm has not shown whether the first request was lawful.
            let counts = story.updates.is_empty() || confined.was_queued;
            if let Some(grant) = unjudged.grant.filter(|grant| counts && is_lawful(story, grant)) {
                tally.lawful_in_stock += 1;
                if confined.grant.is_none() {
                    missed.push(format!("MISSED {story}\n  {grant:?}\n  {}", confined.said));
                }
            }
        }
        let news: Vec<_> = breaches[known.0..].iter().chain(&missed[known.1..]).cloned().collect();
        if !news.is_empty() {
            println!("{layout}\n{}", news.join("\n"));
        }
        println!("{tally:?}, {} breaches, {} missed", breaches.len(), missed.len());
    }
    assert!(breaches.is_empty());
    assert!(missed.len() * 50 <= tally.lawful_in_stock, "fewer than 98% of the lawful requests ran");
    assert!(
        tally.ran_plain * 6 > tally.requests && tally.lawful_in_stock > tally.ran_plain,
        "too few jobs ran"
    );
}

fn is_lawful(story: &Story, grant: &Grant) -> bool {
    // Such a job asks for two days, and gets less only by chance.
    let was_cut_short = story.has("--time-min") && (grant.gpus.contains_key("h100") || grant.has_shares);
    let is_fair = story.has("--exclusive ") || grant.share_breaches().is_empty();
    !was_cut_short && is_fair && grant.gpu_breaches(story.user).is_empty()
}

/// The limits per GPU that a job exceeds, without what docs/requests.md leaves out of them.
fn share_breaches(story: &Story, grant: &Grant, most_gpus: u64, layout: &Layout) -> Vec<&'static str> {
    if story.to_string().replace("--exclusive=", "").contains("excl") {
        return vec![];
    }
    // Slurm rounds up to whole cores, and adds any number of CPUs for binding.
    let spare = if story.has("enforce-binding") { grant.cpus } else { grant.nodes * (layout.threads - 1) };
    // With CPUs by GPU, it may give each node those of the node with most GPUs, or those of both sockets.
    let is_by_gpu = story.has("--cpus-per-gpu")
        || story.has("CpusPerTres")
        || layout.to_string().contains("DefCpuPerGPU");
    let sockets = if story.has("--gpus-per-socket") { 2 } else { 1 };
    let counted = if is_by_gpu { grant.nodes * most_gpus * sockets } else { grant.all_gpus() };
    let spare = spare + (grant.cpus * (counted - grant.all_gpus())).div_ceil(counted.max(1));
    let cpus = grant.cpus.saturating_sub(spare).max(1);
    let is_per_cpu = story.has("MinMemoryCPU") || !(story.has("--mem=") || story.has("--mem-per-gpu"));
    let memory = if is_per_cpu { grant.memory * cpus / grant.cpus } else { grant.memory };
    Grant { cpus, memory, ..grant.clone() }.share_breaches()
}

fn run(lab: &Lab, policy: Policy, stories: &[&Story], mut load: Rng) -> Vec<Outcome> {
    put_in_force(lab, policy);
    let mut sent = Vec::new();
    for (number, round) in stories.chunks(ROUND).enumerate() {
        // In one round of five each job has the cluster to itself. In the others, jobs of root's take
        // parts of the nodes for as long as anything else can start.
        let is_idle = number % 5 == 1;
        let blockers = if is_idle { vec![] } else { layouts::occupy(lab, &mut load) };
        sent.extend(
            round.iter().map(|story| story.send(lab, if is_idle { "--dependency=singleton" } else { "" })),
        );
        drain(lab, blockers);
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
        Outcome { said, was_queued: job.is_some(), grant, asked_nodes, most_gpus }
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

/// Returns once every job has run, or has been cancelled as one that never can.
fn drain(lab: &Lab, mut blockers: Vec<String>) {
    // Longer than the scheduler takes to try every job again.
    const PATIENCE: Duration = Duration::from_millis(2500);
    let (root, mut before) = (lab.root(), String::new());
    loop {
        let since = Instant::now();
        let queue = wait_for("the queue to move", || {
            std::thread::sleep(Duration::from_millis(300));
            let queue = queue(lab, &before);
            let rows = queue.lines().map(|line| Vec::from_iter(line.splitn(3, ' ')));
            let rows: Vec<_> = rows.filter(|row| blockers.iter().all(|blocker| blocker != row[0])).collect();
            let is_still = queue == before && rows.iter().all(|row| row[1] == "PENDING");
            let ended = match (is_still, blockers.is_empty()) {
                (true, false) => std::mem::take(&mut blockers),
                // Slurm gives some such jobs no reason.
                (true, true) if since.elapsed() > 4 * PATIENCE => {
                    rows.iter().take(1).map(|row| row[0].into()).collect()
                }
                (true, true) if since.elapsed() > PATIENCE => {
                    stuck(&queue).into_iter().map(String::from).collect()
                }
                _ => vec![],
            };
            if !ended.is_empty() {
                root.run(&format!("scancel {}", ended.join(" ")));
            }
            (queue.is_empty() || queue != before).then_some(queue)
        });
        if queue.is_empty() {
            return;
        }
        before = queue;
    }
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
