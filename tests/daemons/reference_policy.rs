//! The twenty rules of the benchmark, in a real controller.

use serde_json::Value;

use crate::decisions::{assert_replay_changes_nothing, wait_status};
use crate::support::{DECISIONS, Lab, project_file, wait_for};

const ACCOUNT: &str = "[[rule]]\nname = 'default-account'\ndefault.account = 'Lab'\n";

fn lab() -> Lab {
    let nodes =
        "NodeName=n[1-4] Sockets=2 CoresPerSocket=64 RealMemory=1000000 Gres=gpu:a100:8,gpu:h100:8,gpu:l4:8
        PartitionName=DEFAULT Nodes=n[1-4]
        PartitionName=cpu Default=YES
        PartitionName=a100
        PartitionName=h100
        PartitionName=l4
        PartitionName=debug";
    let policy = project_file("examples/reference.toml") + ACCOUNT;
    Lab::builder().nodes(nodes).policy(&policy).start()
}

/// The records so far, once there are `count`.
fn records(lab: &Lab, count: usize) -> Vec<Value> {
    wait_for("the records", || Some(lab.records(DECISIONS)).filter(|all| all.len() == count))
}

#[test]
fn each_job_is_recorded_as_it_was_queued() {
    let lab = lab();
    let requests = [
        "-c4 -t 60",
        "--gres=gpu",
        "--gres=gpu:2 -p a100 -t 120 --mem=1G",
        "--gpus=4 -p h100 -A vision --mem-per-gpu=1G",
        "--gpus=a100:32 -N4",
        "--gpus-per-node=8 -p a100 -N2 --comment=mine",
        "--gpus-per-task=1 -n4 -c2",
        "--gpus-per-socket=2 --sockets-per-node=2 -n2 -p a100",
        "--gres=gpu:1 -p debug -t 2:00:00",
    ];
    let alice = lab.user("alice");
    let jobs = requests.map(|options| alice.sbatch(&format!("-H {options} --wrap=true")).succeeds().job_id());
    for (job, record) in jobs.into_iter().zip(records(&lab, requests.len())) {
        let last =
            |field| [&record["rewritten"][field], &record["job"][field]].into_iter().find_map(Value::as_str);
        assert!(matches!(last("account"), Some("lab" | "vision")), "{record}");
        assert_eq!(lab.job_field(job, "Account").as_deref(), last("account"));
        assert_eq!(lab.job_field(job, "Partition").as_deref(), last("partitions").or(Some("cpu")));
    }
    wait_status(&lab, "log/gresgate", |status| status.recorded == requests.len() as u64);
    assert_replay_changes_nothing(&lab);
}

#[test]
fn it_follows_the_policy_and_the_partitions() {
    let lab = lab();
    let submit = || lab.user("alice").sbatch("-H -p a100 --gpus=4 --wrap=true");
    let limit = || lab.job_field(submit().succeeds().job_id(), "TimeLimit").unwrap();
    assert_eq!(limit(), "04:00:00");
    let first = records(&lab, 1).remove(0);

    lab.write("gresgate.toml", &lab.read("gresgate.toml").replace("\"4:00:00\"", "\"3:00:00\""));
    wait_status(&lab, "log/gresgate", |status| status.policy.digest != first["policy"].as_str().unwrap());
    assert_eq!(limit(), "03:00:00");
    let second = records(&lab, 2).remove(1);
    assert_ne!(second["policy"], first["policy"]);
    assert_eq!(second["rewritten"]["time_limit"]["minutes"], 180);

    lab.root().run("scontrol update PartitionName=a100 State=DRAIN Alternate=debug").succeeds();
    submit().fails().says("partition debug allows 2");
}
