//! Slurm itself says that it would start each confined job, and each job that advice makes.

use std::collections::BTreeMap;

use super::site::{PRESETS, cluster};
use crate::support::{Lab, RELEASE, Ran};

/// sbatch's options by name. A flag has no value.
type Request = BTreeMap<String, String>;

/// A request has one choice of each row. `T` stands for a GPU type or none, and `#` for a count.
const OPTIONS: [&[&str]; 9] = [
    &[
        "gres=gpu:T#",
        "gres=gpu:T#",
        "gpus=T#",
        "gpus=T#",
        "gpus-per-node=T#",
        "gpus-per-task=T1 ntasks=#",
        "gpus=T8 gpus-per-node=T2",
        "gpus=T# gpus-per-task=T1",
        "gpus=T# ntasks-per-gpu=2",
        "gpus-per-socket=T1 sockets-per-node=2",
        "",
    ],
    &["", "", "", "nodes=#", "nodes=1-#", "nodes=2-4"],
    &["", "", "ntasks=#", "ntasks=16", "ntasks=40", "ntasks-per-node=#"],
    &["", "", "", "cpus-per-task=#", "cpus-per-task=20", "cpus-per-gpu=#", "cpus-per-gpu=12", "mincpus=12"],
    &["", "", "", "mem=16G", "mem=100G", "mem=0", "mem-per-cpu=12G", "mem-per-gpu=48G"],
    &["", "", "", "partition=three", "partition=mixed", "partition=fat,gpu", "partition=pair,fat"],
    &[
        "",
        "",
        "",
        "",
        "",
        "constraint=ib",
        "constraint=v100|h100",
        "prefer=h100",
        "exclude=a[1-2]",
        "nodelist=a2",
    ],
    &["", "", "", "", "", "", "exclusive", "overcommit", "contiguous", "use-min-nodes", "spread-job"],
    &["", "time=30"],
];

fn add(request: &mut Request, words: &str) {
    for word in words.split_whitespace().map(|word| word.trim_start_matches('-')) {
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        request.insert(name.into(), value.into());
    }
}

fn request(random: &mut fastrand::Rng) -> Request {
    let mut request = Request::new();
    for row in OPTIONS {
        let (gpu_type, count) =
            (random.choice(["", "", "a100:", "h100:"]), random.choice([1, 1, 2, 2, 3, 4, 6]));
        let words = random.choice(row).unwrap().replace('T', gpu_type.unwrap());
        add(&mut request, &words.replace('#', &count.unwrap().to_string()));
    }
    if request.contains_key("ntasks-per-gpu") {
        request.remove("ntasks");
    }
    // Slurm's own code crashes on some such jobs.
    if ["24.05", "24.11"].contains(&RELEASE)
        && (request.contains_key("gpus") || request.contains_key("gpus-per-task"))
    {
        request.remove("spread-job");
    }
    request
}

fn try_out(lab: &Lab, user: &str, request: &Request) -> Ran {
    let option = |(name, value): (&String, &String)| match value.as_str() {
        "" => format!("--{name}"),
        _ => format!("--{name}={value}"),
    };
    lab.user(user).sbatch(&format!("--test-only {}", Vec::from_iter(request.iter().map(option)).join(" ")))
}

fn followed(request: &Request, help: &str) -> Request {
    let mut request = request.clone();
    let (new, dropped) =
        help.split_once(", without ").or(help.split_once("leave out ")).unwrap_or((help, ""));
    add(&mut request, new.trim_start_matches("add").trim_start_matches("ask for"));
    request.retain(|name, _| !dropped.split(" and ").any(|option| option == format!("--{name}")));
    request
}

fn check(confine: bool) {
    let lab = cluster(&format!("confine = {confine}\n{PRESETS}")).start();
    let count = std::env::var("GRESGATE_JOBS").map_or(80, |count| count.parse().unwrap());
    let (mut random, mut failures) = (fastrand::Rng::with_seed(confine.into()), Vec::new());
    let (mut lawful, mut helped, mut unhelped) = (0, 0, 0);
    for request in std::iter::repeat_with(|| request(&mut random)).take(count) {
        if !try_out(&lab, "root", &request).ok() {
            assert!(lab.controller_pid().is_some(), "slurmctld died at or before {request:?}");
            continue;
        }
        let mut tried = try_out(&lab, "bob", &request);
        if let Some((_, help)) = tried.stderr.split_once("help: ") {
            helped += 1;
            tried = try_out(&lab, "bob", &followed(&request, help.lines().next().unwrap()));
        } else if tried.stderr.contains("job refused") {
            unhelped += 1;
            println!("no help: {tried}");
            continue;
        } else {
            lawful += 1;
        }
        if !tried.ok() {
            failures.push(format!("{request:?}\n{tried}"));
        }
    }
    println!("{lawful} accepted, {helped} refused with help, {unhelped} without");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(lawful + helped > 20 * unhelped);
}

#[test]
fn with_confine() {
    check(true);
}

#[test]
fn without_confine() {
    check(false);
}
