use nix::sys::signal::{Signal, kill};
use serde_json::json;

use super::{has_row, occupy};
use crate::support::{Accounting, Lab, wait_until};

#[test]
fn other_clusters_are_asked_through_slurmdbd() {
    let mut accounting = Accounting::new();
    let home = Lab::builder().conf(&accounting.conf("@DIR@")).conf("MessageTimeout=10").create();
    accounting.start(&home);
    let other = Lab::builder()
        .conf(&accounting.conf(home.path("").to_str().unwrap()))
        .conf("ClusterName=other")
        .nodes("NodeName=x1 CPUs=4 RealMemory=1000 Gres=gpu:a100:2,gpu:h100:2\nPartitionName=far Nodes=x1 Default=YES")
        .create();
    for (name, lab) in [("sandbox", &home), ("other", &other)] {
        home.root().run(&format!("sacctmgr -i add cluster {name}")).succeeds();
        lab.start_controller();
        wait_until("the cluster to register", || home.root().gresgate(&format!("idle -M {name}")).ok());
    }
    other.start_node("x1");
    let job = occupy(&other, "alice", "--gpus=h100:1");

    let rows = home.user("bob").gresgate("idle -M other --json").succeeds().json();
    let seen: Vec<_> = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["cluster"], row["node"], row["idle"]]))
        .collect();
    assert_eq!(seen, [json!(["other", "x1", 2]), json!(["other", "x1", 1])]);
    let table = home.user("bob").gresgate("idle -M all").succeeds().stdout;
    for row in ["CLUSTER: other", "far h100 1 1 1 0 0 2", "CLUSTER: sandbox", "gpu h100 0 0 0 0 4 4"] {
        assert!(has_row(&table, row), "{row}\n{table}");
    }
    home.user("bob")
        .gresgate("idle -M sandbox,other -p far --format crc")
        .succeeds()
        .says("Cluster: other, Partition: far");
    let jobs = home.user("bob").gresgate("jobs -M other --json").succeeds().json();
    assert_eq!((&jobs[0]["job_id"], &jobs[0]["by_type"]), (&json!(job), &json!({"h100": 1})));

    home.root()
        .gresgate("idle -M nowhere")
        .exits(1)
        .says("cluster nowhere: slurmdbd knows no running cluster");
    let hung = other.controller_pid().unwrap();
    kill(hung, Signal::SIGSTOP).unwrap();
    home.root()
        .gresgate("idle -M other,sandbox")
        .exits(1)
        .says("cluster other: cannot get")
        .says("CLUSTER: sandbox");
    kill(hung, Signal::SIGCONT).unwrap();
    accounting.kill_slurmdbd();
    home.root().gresgate("idle -M other").exits(1).says("slurmdbd");
}
