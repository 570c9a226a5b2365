//! Runs `tests/data/limits/cases.toml`.

use serde::Deserialize;

use super::grant::Grant;
use super::site::{self, clear, data, grant_of, submit};
use crate::support::{Lab, RELEASE, wait_for};

#[derive(Deserialize)]
struct Cases {
    case: Vec<Case>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    expect: String,
    sbatch: String,
    update: Option<String>,
    busy: Option<String>,
    user: Option<String>,
    gpus: Option<u64>,
    since: Option<String>,
    until: Option<String>,
    confine: bool,
}

#[test]
fn hold_without_confine() {
    check(false);
}

#[test]
fn hold_with_confine() {
    check(true);
}

fn check(confine: bool) {
    let lab = site::cluster("")
        .nodes(&data("nodes.conf"))
        .file("gres.conf", &data("gres.conf"))
        .conf("GresTypes=gpu,shard,mps")
        .policy(&format!("confine = {confine}\n{}", data("policy.toml")))
        .slurmd(&["c1", "a1", "a2", "a3", "a4", "a5", "a6", "h1", "h2", "x1", "s1", "m1"])
        .start();
    let mut cases = toml::from_str::<Cases>(&data("cases.toml")).unwrap().case;
    cases.retain(|case| {
        (confine || !case.confine)
            && case.since.as_deref() <= Some(RELEASE)
            && case.until.as_deref().is_none_or(|until| RELEASE <= until)
    });
    assert!(cases.len() > 15);
    let failure = |case| Some(format!("{case:?}\n  {}", run(&lab, case).err()?));
    let failures: Vec<_> = cases.iter().filter_map(|case| (failure(case), clear(&lab)).0).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn run(lab: &Lab, case: &Case) -> Result<(), String> {
    let (name, must_run) = (case.user.as_deref().unwrap_or("bob"), case.expect == "runs");
    if let Some(busy) = &case.busy {
        grant_of(lab, submit(lab, "root", busy).job_id());
    }
    let hold = if case.update.is_some() { "--hold" } else { "" };
    let sent = submit(lab, name, &format!("{hold} {}", case.sbatch));
    if !sent.ok() {
        return if must_run || lab.controller_pid().is_none() { Err(sent.to_string()) } else { Ok(()) };
    }
    let job = sent.job_id();
    if let Some(update) = &case.update {
        let sent = lab.user(name).run(&format!("scontrol update JobId={job} {update}"));
        if must_run && !sent.ok() {
            return Err(sent.to_string());
        }
        lab.user(name).run(&format!("scontrol release {job}")).succeeds();
    }
    let Some(grant) = (if must_run { Some(grant_of(lab, job)) } else { unless_it_waits(lab, job) }) else {
        return Ok(());
    };
    let mut breaches = grant.gpu_breaches(name);
    if !case.sbatch.contains("--exclusive") {
        breaches.extend(grant.share_breaches());
    }
    let is_right = breaches.is_empty() && case.gpus.is_none_or(|gpus| gpus == grant.all_gpus());
    if is_right { Ok(()) } else { Err(format!("{breaches:?}: {grant:?}")) }
}

fn unless_it_waits(lab: &Lab, job: u32) -> Option<Grant> {
    wait_for("the job to be tried", || {
        let shown = lab.root().run(&format!("scontrol -d show job {job}")).succeeds();
        match shown.field("JobState").unwrap().as_str() {
            "RUNNING" => Some(Some(Grant::shown(&shown))),
            _ => (shown.field("Reason").unwrap() != "None").then_some(None),
        }
    })
}
