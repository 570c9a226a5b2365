//! The views against Slurm's own commands, and what polling costs a controller with 10,000 nodes.
//!
//! The nodes are cloud nodes that never finish booting, so jobs get real grants without any slurmd.

#![allow(clippy::unwrap_used)]

#[path = "../tests/daemons/support/mod.rs"]
mod support;

use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use support::{Lab, RELEASE};

const ROUNDS: usize = 7;

/// The RPCs that the plugin sends.
const POLLS: [&str; 5] = [
    "REQUEST_STATS_INFO",
    "REQUEST_JOB_INFO",
    "REQUEST_NODE_INFO",
    "REQUEST_PARTITION_INFO",
    "REQUEST_RESERVATION_INFO",
];

fn main() {
    let lab = cluster();
    println!("Slurm {RELEASE}, 10,000 nodes");
    for first in (1..1000).step_by(50) {
        lab.root().sbatch(&format!("--gres=gpu:a100:2 -w n[{first:05}-{:05}]", first + 49)).succeeds();
    }
    support::wait_until("the jobs to start", || lab.root().run("squeue -h -t PENDING").stdout.is_empty());
    queue(&lab, 9_980);

    println!("\n10,000 jobs, of which 20 hold GPUs on 50 nodes each; medians of {ROUNDS} runs in turn");
    compare(&lab, &["sinfo -N", "gresgate idle", "gresgate idle -N", "gresgate idle --json"]);
    // Without -r, squeue would print one line for all the jobs that were split from an array.
    compare(&lab, &["squeue -r", "gresgate jobs", "gresgate jobs --json"]);

    println!("\nPolling while a node changes each second, as a share of the time that passes");
    polling(&lab, 10_000, 20_000);
    queue(&lab, 90_000);
    polling(&lab, 100_000, 20_000);
    polling(&lab, 100_000, 1_000_000);

    println!("\nWith slurmctld dead and 100,000 jobs in the snapshot");
    lab.kill_controller();
    compare(&lab, &["gresgate diag", "gresgate diag --json"]);
}

fn cluster() -> Lab {
    let cloud_is_shown = if RELEASE < "23.02" { "PrivateData=cloud" } else { "" };
    Lab::builder()
        .conf("MaxJobCount=200000\nMaxArraySize=100000\nMessageTimeout=100")
        .conf("ResumeProgram=/bin/true\nSuspendProgram=/bin/true\nSuspendTime=9999\nResumeTimeout=9999\nResumeRate=0")
        .conf(cloud_is_shown)
        .nodes(
            "NodeName=n[00001-10000] State=CLOUD CPUs=16 RealMemory=64000 Gres=gpu:a100:2,gpu:h100:2\n\
             PartitionName=gpu Nodes=ALL Default=YES",
        )
        .start()
}

/// Makes a record for each of `count` held jobs, by updating the tasks of an array, which splits it.
fn queue(lab: &Lab, count: u32) {
    let array = lab.root().sbatch(&format!("--hold --gpus=a100:2 --array=1-{count}")).job_id();
    lab.root().run(&format!("scontrol update JobId={array}_[2-{count}] Comment=split")).succeeds();
}

/// Prints each command's time and CPU time, and their ratios to those of the first.
fn compare(lab: &Lab, lines: &[&str]) {
    let rounds: Vec<Vec<_>> =
        (0..ROUNDS).map(|_| lines.iter().map(|line| time(lab, line)).collect()).collect();
    let median = |line: usize, clock: usize| {
        let mut times: Vec<_> = rounds.iter().map(|round| round[line][clock]).collect();
        *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
    };
    for (number, line) in lines.iter().enumerate() {
        let [wall, cpu] = [0, 1].map(|clock| {
            let seconds = median(number, clock);
            format!("{:6.0} ms {:5.2}", seconds * 1e3, seconds / median(0, clock))
        });
        println!("  {line:22} {wall}   CPU {cpu}");
    }
}

/// The seconds that pass while a command runs, and those of CPU that it uses.
fn time(lab: &Lab, line: &str) -> [f64; 2] {
    let cpu = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
        (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
    };
    let words: Vec<_> = line.split(' ').collect();
    let mut command = lab.root().command(words[0]);
    let (began, cpu_before) = (Instant::now(), cpu());
    assert!(command.args(&words[1..]).stdout(Stdio::null()).status().unwrap().success());
    [began.elapsed().as_secs_f64(), cpu() - cpu_before]
}

/// Measures from one snapshot of the queue to a later one, so that no costly poll falls outside.
fn polling(lab: &Lab, jobs: u64, queue_limit: u64) {
    let title = format!("{jobs} jobs, limit {queue_limit}");
    lab.write("gresgate.toml", &format!("version = 1\n[records]\nqueue_limit = {queue_limit}\n"));
    let taken = || fs::metadata(lab.path("log/gresgate/queue.json")).and_then(|file| file.modified()).ok();
    let off = || lab.read("log/gresgate/statistics.json").contains("too_long");
    let churn = |least: Duration| {
        let began = Instant::now();
        let mut last = taken();
        loop {
            lab.root()
                .run(&format!("scontrol update NodeName=n10000 Comment={}", began.elapsed().as_secs()))
                .succeeds();
            thread::sleep(Duration::from_secs(1));
            let fresh = std::mem::replace(&mut last, taken()) != last;
            if began.elapsed() >= least && (fresh || off()) {
                return began.elapsed().as_secs_f64();
            }
        }
    };
    let earlier = taken();
    support::wait_until("the limit to take effect", || off() == (jobs > queue_limit));
    if earlier == taken() {
        churn(Duration::ZERO);
    }
    let (serving, threads) = (seconds_serving(lab), seconds_in_our_threads(lab));
    let seconds = churn(Duration::from_secs(120));
    let serving = (seconds_serving(lab) - serving) / seconds * 100.0;
    let threads = (seconds_in_our_threads(lab) - threads) / seconds * 100.0;
    println!(
        "  {title:28} serving {serving:.2}% + our threads {threads:.2}% = {:.2}% over {seconds:.0} s",
        serving + threads
    );
}

/// By `sdiag`, the time that slurmctld has spent on the kinds of RPC that the plugin sends.
fn seconds_serving(lab: &Lab) -> f64 {
    let sdiag = lab.root().run("sdiag").succeeds().stdout;
    let polls =
        sdiag.lines().filter(|line| line.split_whitespace().next().is_some_and(|name| POLLS.contains(&name)));
    polls
        .filter_map(|line| line.split("total_time:").nth(1)?.split(' ').next()?.parse::<f64>().ok())
        .sum::<f64>()
        / 1e6
}

/// The CPU time of the plugin's threads, which unpack the answers and write the snapshots.
fn seconds_in_our_threads(lab: &Lab) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", lab.controller_pid().unwrap())).unwrap().flatten();
    let ours = threads.filter(|thread| {
        fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name.starts_with("gresgate"))
    });
    let nanoseconds = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat"))
            .unwrap()
            .split(' ')
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    let seconds = ours.map(nanoseconds).sum::<f64>() / 1e9;
    assert!(seconds > 0.0, "found no thread of the plugin");
    seconds
}
