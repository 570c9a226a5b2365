//! Exemptions, and jobs that were queued before a rule, in a real slurmctld.

use crate::support::{DECISIONS, Lab, wait_until};

const POLICY: &str = r#"version = 1
on_breach = "hold"

[[rule]]
use = "max-gpus"
per_job = 1

[[exempt]]
rules = ["max-gpus", "nodes-over-tasks"]
users = "alice"
reason = "a thesis"
until = 2999-01-01

[[exempt]]
rules = "max-gpus"
users = "bob"
reason = "last year's paper"
until = 2020-01-01
"#;

#[test]
fn an_exempt_job_runs_and_each_use_is_on_record() {
    let lab = Lab::builder().policy(POLICY).slurmd(&["n1"]).start();
    let large = "-w n1 --gres=gpu:3 --wrap=true";
    lab.user("bob").sbatch(large).fails().says("max-gpus");
    let job = lab.user("alice").sbatch(large).job_id();
    lab.wait_job(job, "COMPLETED");
    let record = lab.wait_record(DECISIONS, |record| record["outcome"] == "accept");
    assert_eq!(record["exemptions"], serde_json::json!([{ "rule": "max-gpus", "reason": "a thesis" }]));
    lab.root().gresgate(&format!("explain --job {job}")).says("max-gpus is waived").says("a thesis");

    lab.user("alice").sbatch("-H -N2 -n1 --wrap=true").succeeds();
    lab.user("bob").sbatch("-H -N2 -n1 --wrap=true").fails().says("nodes-over-tasks");
    let doctor = lab.root().gresgate("doctor").says("last year's paper");
    assert!(!doctor.stdout.contains("a thesis"), "{doctor}");
}

#[test]
fn a_new_limit_strands_no_queued_job() {
    let lab = Lab::builder().policy("version = 1").start();
    let bob = lab.user("bob");
    let job = bob.sbatch("-H -N1 -t 60 --gres=gpu:3 --wrap=true").job_id();
    lab.write("gresgate.toml", POLICY);
    wait_until("the new policy", || !bob.sbatch("-H --gres=gpu:3 --wrap=true").ok());
    let update = |change: &str| bob.run(&format!("scontrol update job={job} {change}"));
    for change in ["TimeLimit=30", "Nice=10", "Gres=gpu:2", "MailType=END", "StartTime=now+600"] {
        update(change).succeeds();
    }
    for change in ["Gres=gpu:3", "NumNodes=2-2 NumTasks=2", "TimeLimit=20 Gres=gpu:4"] {
        update(change).fails();
    }
    let shown = ["TimeLimit", "Nice", "TresPerNode"].map(|field| lab.job_field(job, field).unwrap());
    assert!(shown[..2] == ["00:30:00", "10"] && shown[2].ends_with("gpu:2"), "{shown:?}");
}
