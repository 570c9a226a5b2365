//! The time that job_submit takes inside a real slurmctld, for twenty rules in Lua and in gresgate.
//!
//! `tick.c` and `tock.c` read the clock on either side of the plugin, and `load.c` submits jobs
//! through libslurm. Give `mix`, `queue` or `nodes` to run one part.

#![allow(clippy::unwrap_used)]

#[path = "../../tests/daemons/support/mod.rs"]
mod support;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use support::{Lab, RELEASE, Ran, project_file};

const ROUNDS: usize = 7;
const CONTENDERS: [&str; 3] = ["tick,tock", "tick,lua,tock", "tick,gresgate,tock"];
/// It never fires, but only the full evaluation can tell.
const NO_SHORTCUT: &str = "[[rule]]\nname = 'long-way'\nwhen = 'job.name == \"absent\"'\ndeny = 'no'\n";
const INSIDE: &str = "--inside";

fn main() {
    if !env::args().any(|argument| argument == INSIDE) {
        // A release's chroot has no compiler, so this enters the lab by itself.
        compile();
        let mut lab = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/lab"));
        lab.arg(env::var("GRESGATE_RELEASE").unwrap_or_else(|_| "host".into()));
        panic!("{}", lab.arg(env::current_exe().unwrap()).arg(INSIDE).args(env::args().skip(1)).exec());
    }
    let named: Vec<String> = env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    println!("Slurm {RELEASE}: median microseconds in the hook");
    println!("{:<44} {:>8} {:>10} {:>9} {:>7}", "", "nothing", "Lua", "gresgate", "ratio");
    for (name, part) in [("mix", mix as fn()), ("queue", queue), ("nodes", nodes)] {
        if named.is_empty() || named.iter().any(|named| named == name) {
            part();
        }
    }
}

fn built(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("hook").join(name)
}

fn compile() {
    let include = Path::new(env!("GRESGATE_SLURM_INCLUDE"));
    let _ = fs::remove_dir_all(built(""));
    fs::create_dir_all(built("include")).unwrap();
    std::os::unix::fs::symlink(include.join("slurm"), built("include/slurm")).unwrap();
    let libslurm = glob::glob(&include.join("../lib*/**/libslurm.so").to_string_lossy())
        .unwrap()
        .flatten()
        .next()
        .unwrap();
    for (source, output, arguments) in [
        ("tick.c", "job_submit_tick.so", vec!["-shared", "-Wl,-soname,job_submit_tick.so"]),
        ("tock.c", "job_submit_tock.so", vec!["-shared", "job_submit_tick.so", "-Wl,-rpath,$ORIGIN"]),
        ("load.c", "load", vec!["-pthread", libslurm.to_str().unwrap(), "-Wl,--allow-shlib-undefined"]),
    ] {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/hook").join(source);
        let mut cc = Command::new("cc");
        Ran::of(
            cc.current_dir(built(""))
                .args(["-O2", "-fPIC", "-Iinclude", "-o", output])
                .arg(source)
                .args(arguments),
        )
        .succeeds();
    }
}

fn cluster(nodes: usize) -> Lab {
    let conf = project_file("examples/clusters/reference.conf").replace("g[1-8]", &format!("g[1-{nodes}]"));
    let (settings, nodes) = conf.split_once("NodeName").unwrap();
    Lab::builder()
        .conf(settings)
        .conf("JobSubmitPlugins=tick,tock\nMaxJobCount=200000\nMaxArraySize=100001\nMessageTimeout=100")
        .nodes(&format!("NodeName{nodes}"))
        .file("gres.conf", "# no slurmd runs")
        .file("job_submit.lua", include_str!("reference.lua"))
        .policy(&project_file("examples/reference.toml"))
        .plugin("job_submit_tick.so", &built("job_submit_tick.so"))
        .plugin("job_submit_tock.so", &built("job_submit_tock.so"))
        .plugin("load", &built("load"))
        .create()
}

/// Starts slurmctld with these plugins.
fn start(lab: &Lab, plugins: &str) {
    let conf = lab.read("slurm.conf");
    let line = conf.lines().find(|line| line.starts_with("JobSubmitPlugins=")).unwrap();
    lab.write("slurm.conf", &conf.replace(line, &format!("JobSubmitPlugins={plugins}")));
    lab.start_controller();
}

fn load(lab: &Lab, user: &str, arguments: &str) -> String {
    lab.user(user).run(&format!("{} {arguments}", lab.path("plugins/load").display())).succeeds().stdout
}

/// Warms up, and gives the median of what `load mix ARGUMENTS` submits.
fn time(lab: &Lab, arguments: &str) -> f64 {
    load(lab, "alice", "mix 64 1");
    let earlier = lab.read("slurm.conf.times").lines().count();
    load(lab, "alice", &format!("mix {arguments}"));
    median(
        lab.read("slurm.conf.times")
            .lines()
            .skip(earlier)
            .map(|line| line.parse::<f64>().unwrap() / 1000.0)
            .collect(),
    )
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn report(what: &str, [nothing, lua, ours]: [f64; 3]) {
    println!("{what:<44} {nothing:>8.2} {lua:>10.2} {ours:>9.2} {:>7.1}", lua / ours);
}

/// Each contender gets a fresh slurmctld in each round, and must leave every job as Lua does.
fn contest(nodes: usize, rounds: usize, jobs: usize, more_rules: &str) -> [f64; 3] {
    let (mut times, mut queues): ([Vec<f64>; 3], [Vec<String>; 3]) = Default::default();
    for round in 0..rounds {
        for at in (round..round + 3).map(|at| at % 3) {
            let lab = cluster(nodes);
            lab.write("gresgate.toml", &(lab.read("gresgate.toml") + more_rules));
            start(&lab, CONTENDERS[at]);
            times[at].push(time(&lab, &format!("{jobs} 4")));
            let seen = load(&lab, "alice", "breakers")
                + &load(&lab, "root", "breakers")
                + &load(&lab, "root", "show");
            queues[at] = seen.lines().map(String::from).collect();
            queues[at].sort();
        }
        assert!(queues[0] != queues[1], "reference.lua has no effect");
        assert_eq!(queues[1].iter().zip(&queues[2]).find(|(lua, ours)| lua != ours), None);
    }
    times.map(median)
}

fn mix() {
    report("8 nodes, 1,024 jobs from 4 threads", contest(8, ROUNDS, 1024, ""));
    report("the same, with no job taking the shortcut", contest(8, ROUNDS, 1024, NO_SHORTCUT));
}

fn nodes() {
    report("1,000 nodes, 256 jobs from 4 threads", contest(1000, 3, 256, ""));
    report("10,000 nodes, 256 jobs from 4 threads", contest(10_000, 3, 256, ""));
}

/// Lua copies the whole queue for the first job of each second, so these come a second apart.
fn queue() {
    let (lab, mut queued) = (cluster(8), 0);
    for size in [0, 10_000, 100_000] {
        start(&lab, CONTENDERS[0]);
        if size > 0 {
            // Updating the tasks of an array gives each a record of its own.
            let array = lab.root().sbatch(&format!("--hold --array=1-{}", size - queued)).job_id();
            for first in (1..size - queued).step_by(1000) {
                lab.root()
                    .run(&format!("scontrol update JobId={array}_[{first}-{}] Comment=x", first + 999))
                    .succeeds();
            }
            queued = size;
        }
        lab.stop_controller();
        let times = CONTENDERS.map(|plugins| {
            start(&lab, plugins);
            let time = time(&lab, "16 1 1050");
            lab.stop_controller();
            time
        });
        report(&format!("{size} jobs queued, 16 jobs a second apart"), times);
    }
}
