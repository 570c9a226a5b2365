//! A plain job, which the hook settles by the policy's shortcut, fares as any other does.

use serde_json::Value;

use crate::decisions::{assert_replay_changes_nothing, wait_status};
use crate::support::{DECISIONS, Lab, project_file, wait_for};

const FIELDS: [&str; 11] = [
    "Partition",
    "TimeLimit",
    "Account",
    "Comment",
    "MemPerTres",
    "TresPerJob",
    "TresPerNode",
    "TresPerSocket",
    "TresPerTask",
    "NumNodes",
    "NumCPUs",
];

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
fn the_job_and_its_record_are_those_of_the_long_way() {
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
    for options in requests {
        // No job with this much text is plain.
        let [short, long] = ["short".into(), "x".repeat(300)].map(|name| {
            let job = alice.sbatch(&format!("-H -J {name} {options} --wrap=true")).succeeds().job_id();
            let shown = alice.run(&format!("scontrol show job {job}"));
            FIELDS.map(|field| shown.field(field))
        });
        assert_eq!(short, long, "{options}");
        assert!(
            short[2].as_ref().is_some_and(|account| ["lab", "vision"].contains(&&**account)),
            "{short:?}"
        );
    }
    for pair in records(&lab, 2 * requests.len()).chunks_mut(2) {
        for record in &mut *pair {
            ["time", "cluster", "cluster_id"].iter().for_each(|key| record[key] = Value::Null);
            record["job"]["name"] = Value::Null;
        }
        assert_eq!(pair[0], pair[1]);
    }
    wait_status(&lab, "log/gresgate", |status| status.recorded == 2 * requests.len() as u64);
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
