//! What the allocation role costs a real slurmctld for a one-node GPU job, on clusters of several sizes.
//!
//! The time in the hook is the role's own counter, which covers all that it does under the write locks.
//! Three clusters take turns, so that a busy machine slows them alike. Give node counts to run only those.

#![allow(clippy::unwrap_used)]

#[path = "../tests/daemons/support/mod.rs"]
mod support;

use std::{env, fs};

use gresgate::record::allocation::Counts;
use gresgate::record::status::Status;
use support::{Lab, RELEASE, Roles, wait_for, wait_until};

const ROUNDS: u64 = 5;
const JOBS: u64 = 16;
const TARGET_US: f64 = 100.0;

const SETTINGS: &str = "\
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=1";

const POLICY: &str = r#"
rule = [
  { use = "require-gpu" },
  { use = "require-gpu-type" },
  { use = "max-gpus", per_job = 4, per_node = 2, per_type = { h100 = 2 } },
  { use = "max-per-gpu", cpus = 8, memory = "16G" },
  { use = "restrict-gpu-type", types = ["h100"], groups = ["gpu-users"] },
]
"#;

/// Without `on_breach`, the role is not loaded.
fn cluster(nodes: u32, on_breach: Option<&str>) -> Lab {
    let hardware = "CPUs=16 RealMemory=64000 Gres=gpu:a100:2,gpu:h100:2";
    let layout = format!(
        "NodeName=n1 {hardware}\nNodeName=x[2-{nodes}] {hardware} State=CLOUD\n\
         PartitionName=gpu Nodes=n1 Default=YES\nPartitionName=rest Nodes=x[2-{nodes}]"
    );
    let policy = format!("version = 1\non_breach = '{}'{POLICY}", on_breach.unwrap_or("log"));
    let builder = Lab::builder().nodes(&layout).with_cloud_nodes().conf(SETTINGS).policy(&policy);
    builder
        .roles(Roles { controller: true, allocation: on_breach.is_some(), ..Roles::NONE })
        .slurmd(&["n1"])
        .start()
}

/// slurmctld's CPU time so far, in milliseconds.
fn cpu_ms(lab: &Lab) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", lab.controller_pid().unwrap())).unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap() * 10.0).sum()
}

/// The CPU time that one round of jobs takes.
fn round(lab: &Lab) -> f64 {
    let before = cpu_ms(lab);
    lab.user("alice").sbatch(&format!("-a 1-{JOBS} --gres=gpu:h100:1 -c4 --mem=8G -o /dev/null")).succeeds();
    wait_until("an empty queue", || lab.root().run("squeue -h").stdout.is_empty());
    cpu_ms(lab) - before
}

fn counts_after(lab: &Lab, starts: u64) -> Counts {
    let counts = || Status::read(&lab.path("log/gresgate")).ok()?.allocations;
    let counts = wait_for("the counters", || counts().filter(|counts| counts.starts() == starts));
    assert_eq!(counts.lawful, starts);
    counts
}

fn main() {
    let named: Vec<u32> = env::args().skip(1).filter_map(|argument| argument.parse().ok()).collect();
    println!(
        "Slurm {RELEASE}: median of {ROUNDS} rounds of {JOBS} jobs; the hook's target is {TARGET_US} µs"
    );
    println!(
        "{:>8} {:>14} {:>8} {:>22} {:>8} {:>8}",
        "nodes", "hook, µs: log", "hold", "CPU per job, ms: log", "hold", "without"
    );
    for nodes in if named.is_empty() { vec![8, 500, 5_000, 50_000] } else { named } {
        let labs = [Some("log"), Some("hold"), None].map(|on_breach| cluster(nodes, on_breach));
        let (mut cpu, mut hook_us, mut spent) = ([0.0; 3], [vec![], vec![]], [0; 2]);
        for done in 1..=ROUNDS {
            (0..3).for_each(|which| cpu[which] += round(&labs[which]) / (ROUNDS * JOBS) as f64);
            for which in 0..2 {
                let total = counts_after(&labs[which], done * JOBS).hook_ns;
                let before = std::mem::replace(&mut spent[which], total);
                hook_us[which].push((total - before) as f64 / JOBS as f64 / 1e3);
            }
        }
        let [log, hold] = hook_us.map(|mut rounds| {
            rounds.sort_by(f64::total_cmp);
            rounds[rounds.len() / 2]
        });
        println!("{nodes:>8} {log:>14.1} {hold:>8.1} {:>22.2} {:>8.2} {:>8.2}", cpu[0], cpu[1], cpu[2]);
    }
}
