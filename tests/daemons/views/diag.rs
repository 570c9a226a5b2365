use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use super::has_row;
use crate::support::{Lab, wait_for, wait_until};

/// Waits for a report that `wanted` accepts.
#[track_caller]
fn report(lab: &Lab, wanted: impl Fn(&Value) -> bool) -> Value {
    wait_for("a snapshot", || {
        Some(lab.root().gresgate("diag --json")).filter(|ran| ran.ok()).map(|ran| ran.json()).filter(&wanted)
    })
}

fn find<'a>(rows: &'a Value, key: &str, value: &str) -> &'a Value {
    rows.as_array().unwrap().iter().find(|row| row[key] == value).unwrap_or(&Value::Null)
}

fn recent_calls(report: &Value, user: &str) -> u64 {
    find(&report["recent"]["rpc_by_user"], "user", user)["count"].as_u64().unwrap_or(0)
}

#[test]
fn diag_answers_while_the_controller_is_stopped_or_dead_and_remembers_a_flood() {
    let lab = Lab::builder().create();
    lab.root().gresgate("diag").exits(1).says("once JobSubmitPlugins names gresgate");
    lab.start_controller();
    let job = lab.user("alice").sbatch("--hold -N2 -J 'a\x1b[2J %s'").job_id();
    // A new controller takes the queue at once.
    lab.stop_controller();
    lab.start_controller();
    let pid = lab.controller_pid().unwrap();
    report(&lab, |report| report["controller"]["pid"] == pid.as_raw());
    (0..25).for_each(|_| drop(lab.user("bob").run("scontrol show licenses").succeeds()));
    let live = report(&lab, |report| recent_calls(report, "bob") >= 25);
    assert_eq!((&live["alive"], &live["controller"]["state"]), (&json!(true), &json!("running")));

    let rpc = find(&live["rpc_by_type"], "name", "REQUEST_LICENSE_INFO");
    let line = format!(
        "REQUEST_LICENSE_INFO ( {}) count:25 ave_time:{} total_time:{}",
        rpc["id"], rpc["ave_time"], rpc["total_time"]
    );
    let sdiag = lab.root().run("sdiag").succeeds().stdout;
    assert!(has_row(&sdiag, &line), "{line}\n{sdiag}");
    let bob = find(&live["rpc_by_user"], "user", "bob");
    assert!(has_row(&sdiag, &format!("bob ( 2002) count:{}", bob["count"])), "{bob}\n{sdiag}");

    kill(pid, Signal::SIGSTOP).unwrap();
    let stopped = report(&lab, |report| report["controller"]["state"] == "stopped");
    let text = lab.root().gresgate("diag --dir @DIR@/log/gresgate").succeeds().says("is stopped").stdout;
    assert!(has_row(&text, &format!("{job} gpu alice a\\u{{1b}}[2J %s 2 PENDING JobHeldUser")), "{text}");
    assert_eq!((&stopped["alive"], &stopped["jobs"][0]["job_id"]), (&json!(false), &json!(job)));
    lab.user("bob").gresgate("diag").exits(1).says("Permission denied");

    lab.kill_controller();
    report(&lab, |report| report["controller"]["state"] == "dead");
    lab.start_controller();
    let again = report(&lab, |report| report["alive"] == true);
    assert_eq!(find(&again["rpc_by_user"], "user", "bob"), &Value::Null);
    assert_eq!(recent_calls(&again, "bob"), recent_calls(&live, "bob"));
}

#[test]
fn a_queue_past_the_limit_is_not_taken() {
    let lab = Lab::builder().policy("version = 1\n[records]\nqueue_limit = 2\n").start();
    for arguments in ["", "", "--array=1-50 -J the-last"] {
        lab.user("alice").sbatch(&format!("--hold {arguments}")).succeeds();
    }
    // Some releases lose the jobs of their last moments.
    let saved = || std::fs::read(lab.path("state/job_state")).unwrap_or_default();
    wait_until("Slurm to save the jobs", || String::from_utf8_lossy(&saved()).contains("the-last"));
    lab.stop_controller();
    lab.start_controller();
    let report = report(&lab, |report| report["queue_polling"]["state"] != "on");
    assert_eq!(report["queue_polling"], json!({"state": "too_long", "jobs": 3, "limit": 2}));
    assert_eq!(find(&report["rpc_by_type"], "name", "REQUEST_JOB_INFO"), &Value::Null);
    lab.root().gresgate("diag").says("not taken: 3 jobs, and records.queue_limit is 2");
}

#[test]
fn a_controller_that_is_stuck_on_its_locks_is_not_called_alive() {
    let stuck = "function slurm_job_submit() return slurm.SUCCESS end\n\
                 function slurm_job_modify() io.open('@DIR@/pipe') return slurm.SUCCESS end\n";
    let lab = Lab::builder()
        .conf("JobSubmitPlugins=lua,gresgate\nMessageTimeout=10")
        .file("job_submit.lua", stuck)
        .start();
    lab.root().run("mkfifo @DIR@/pipe").succeeds();
    let job = lab.root().sbatch("--hold").job_id();
    report(&lab, |report| report["alive"] == true);
    // Nothing ever writes to the pipe, so the update keeps the lock on the jobs.
    lab.root().run(&format!("scontrol update JobId={job} Comment=x")).fails();
    report(&lab, |report| report["controller"]["state"] == "not_answering");
    lab.kill_controller();
}
