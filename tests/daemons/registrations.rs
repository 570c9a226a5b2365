//! What the controller logs about nodes.

use std::fs;

use serde_json::json;

use crate::support::{Lab, Roles};

const NODES: &str = "log/gresgate/nodes.jsonl";

#[test]
fn registrations_and_changes_of_gres_are_logged() {
    let lab = Lab::builder().roles(Roles { controller: true, ..Roles::NONE }).start();
    // Slurm allows this only until the first GPU node has registered.
    crate::support::wait_until("the first poll", || lab.path("state/gresgate/cluster.json").exists());
    lab.root().run("scontrol update NodeName=n2 Gres=gpu:a100:1,gpu:h100:2").succeeds();
    lab.wait_log("slurmctld", "node n2 changed GRES to gpu:a100:1,gpu:h100:2 (was gpu:a100:2,gpu:h100:2)");

    lab.start_node("n1");
    lab.wait_log("slurmctld", "node n1 registered with GRES gpu:a100:2,gpu:h100:2");
    let registrations = || lab.records(NODES).iter().filter(|record| record["event"] == "register").count();
    lab.stop_node("n1");
    lab.start_node("n1");
    crate::support::wait_until("both registrations", || registrations() == 2);

    lab.stop_node("n1");
    lab.stop_controller();
    lab.write("nodes.conf", &lab.read("nodes.conf").replace("gpu:h100:2", "gpu:h100:3"));
    lab.start_controller();
    lab.wait_log("slurmctld", "node n2 changed GRES to gpu:a100:2,gpu:h100:3 (was gpu:a100:1,gpu:h100:2)");
    lab.launch_node("n1");
    let record = lab.wait_record(NODES, |record| record["invalid"].is_string());
    assert!(record["invalid"].as_str().unwrap().contains("count"), "{record}");
}

#[test]
fn a_published_inventory_is_logged_against_the_gres() {
    let lab = Lab::builder().plugstack("log_dir=@DIR@/log publish=extra").slurmd(&["n1"]).start();
    let record = lab.wait_record(NODES, |record| record["inventory"].is_object());
    assert_eq!(record["inventory"]["detected"], json!({"a100": 2, "h100": 2}));

    fs::remove_file(lab.path("dev/nvidia1")).unwrap();
    lab.root().sbatch("-w n1 --exclusive --gres=gpu:4").succeeds();
    let line = lab.wait_log("slurmctld", "detected a100:1,h100:2: missing");
    assert!(
        line.contains("error: gresgate: node n1 has a new inventory for GRES gpu:a100:2,gpu:h100:2"),
        "{line}"
    );
    assert_eq!(
        lab.wait_record(NODES, |record| record["event"] == "inventory")["inventory"]["verdict"],
        "missing"
    );
}
