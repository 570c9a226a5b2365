//! `gresgate fence --auto`, on the releases that it can reconfigure.

use serde_json::{Value, json};

use super::cluster::*;
use super::running::Running;
use crate::node::{each, fake, grant, is_drained, show_node};
use crate::support::{Lab, wait_until};

const AT_ONCE: &str = "--healthy-for 0";

/// Leaves a node these GPUs, and has it check them.
fn set_gpus(lab: &Lab, node: &str, minors: &[usize]) {
    lab.write(if node == "n1" { "fake_gpus.conf" } else { "n2/fake_gpus.conf" }, &fake(minors));
    lab.root().gresgate(&format!("health {node}")).says("configured");
}

/// Makes one pass, and returns each node's action.
#[track_caller]
fn pass(lab: &Lab, arguments: &str, code: i32) -> Value {
    let ran = lab.root().gresgate(&format!("fence --auto --json {arguments}")).exits(code);
    eprintln!("{ran}");
    let action = |step: &Value| (step["node"].as_str().unwrap().to_owned(), step["action"].clone());
    Value::Object(ran.json().as_array().unwrap().iter().map(action).collect())
}

fn reconfigures(lab: &Lab) -> usize {
    lab.log("slurmctld").matches("Processing Reconfiguration Request").count()
}

fn whole(lab: &Lab, node: &str) -> Value {
    each(&grant(lab, node, "--exclusive"), "uuid")
}

#[test]
fn all_nodes_take_one_reconfigure_and_the_share_is_a_limit() {
    let lab = start(draining(without(0)));
    let original = files(&lab);
    set_gpus(&lab, "n2", &[0, 1, 2]);
    ["n1", "n2"].into_iter().for_each(|node| await_drain(&lab, node));
    assert_eq!(pass(&lab, "--max-share 0", 1), json!({"n1": "over_limit", "n2": "over_limit"}));
    assert_eq!(pass(&lab, "--max-share 24% --dry-run", 1), json!({"n1": "planned", "n2": "over_limit"}));
    assert_eq!((files(&lab), reconfigures(&lab)), (original.clone(), 0));

    assert_eq!(pass(&lab, "", 0), json!({"n1": "fenced", "n2": "fenced"}));
    assert_eq!(
        [whole(&lab, "n1"), whole(&lab, "n2")],
        [json!(["GPU-1", "GPU-2", "GPU-3"]), json!(["GPU-0", "GPU-1", "GPU-2"])]
    );
    assert_eq!((pass(&lab, AT_ONCE, 0), reconfigures(&lab)), (json!({}), 1));

    // The GPUs that earlier passes fenced count too.
    set_gpus(&lab, "n1", &[1, 2]);
    await_drain(&lab, "n1");
    assert_eq!(pass(&lab, "", 1), json!({"n1": "over_limit"}));
    assert_eq!(pass(&lab, "--max-share 50", 0), json!({"n1": "fenced"}));

    // One of n1's two comes back, and then the rest.
    set_gpus(&lab, "n1", &[1, 2, 3]);
    assert_eq!(pass(&lab, "", 0), json!({}));
    assert_eq!(pass(&lab, AT_ONCE, 0), json!({"n1": "restored"}));
    assert_eq!(whole(&lab, "n1"), json!(["GPU-1", "GPU-2", "GPU-3"]));
    ["n1", "n2"].into_iter().for_each(|node| set_gpus(&lab, node, &[0, 1, 2, 3]));
    assert_eq!(pass(&lab, AT_ONCE, 0), json!({"n1": "restored", "n2": "restored"}));
    assert_eq!((files(&lab), reconfigures(&lab)), (original, 4));
}

#[test]
fn what_an_admin_did_is_left_alone() {
    let lab = start(draining(without(0)));
    await_drain(&lab, "n1");
    apply(&lab, "n2 --gpu 0");
    set_state(&lab, "n1", "DRAIN Reason=fan");
    assert_eq!(pass(&lab, AT_ONCE, 0), json!({}));
    assert_eq!(reason(&lab, "n1"), "fan");
    set_state(&lab, "n1", "RESUME");
    assert_eq!(pass(&lab, AT_ONCE, 0), json!({}));

    // An edit that nobody has put in force.
    set_gpus(&lab, "n1", &[1, 2]);
    await_drain(&lab, "n1");
    let settings = lab.read("slurm.conf");
    lab.write("slurm.conf", &format!("{settings}MaxArraySize=7\n"));
    lab.root().gresgate("fence --auto --max-share 50").succeeds().says("changes that slurmctld has not read");
    lab.write("slurm.conf", &settings);
    lab.root().run("scontrol update PartitionName=gpu State=DRAIN").succeeds();
    lab.root()
        .gresgate("fence --auto --max-share 50")
        .succeeds()
        .says("would put the partition gpu up again");

    set_gpus(&lab, "n1", &[]);
    assert_eq!(pass(&lab, "--max-share 100", 0), json!({"n1": "skipped"}));
    assert!(is_drained(&lab, "n1") && reconfigures(&lab) == 1);
    lab.reconfigure();
    lab.root().run("scontrol show partition gpu").says("State=UP");
}

/// Slurm refuses such a node's registration, and overwrites the reason of any drain.
#[test]
fn a_reason_that_slurm_overwrote_counts_only_if_it_was_gresgates() {
    let lab = start(draining(healthy()).file("gres.conf", DETECTION_ALONE));
    set_state(&lab, "n2", "DRAIN Reason=fan");
    for (node, directory) in [("n1", ""), ("n2", "n2/")] {
        lab.write(&format!("{directory}fake_gpus.conf"), &fake(&[1, 2, 3]));
        lab.stop_node(node);
        lab.start_node_with(node, &["-f", lab.path(format!("{directory}slurm.conf")).to_str().unwrap()]);
        wait_until("Slurm's reason", || reason(&lab, node).starts_with("gres/gpu"));
    }
    assert_eq!(pass(&lab, "", 0), json!({"n1": "fenced", "n2": "skipped"}));
    assert!(is_drained(&lab, "n2"));
    assert_eq!(whole(&lab, "n1"), json!(["GPU-1", "GPU-2", "GPU-3"]));

    set_gpus(&lab, "n1", &[0, 1, 2, 3]);
    assert_eq!(pass(&lab, AT_ONCE, 0)["n1"], "restored");
    assert_eq!(whole(&lab, "n1"), json!(["GPU-0", "GPU-1", "GPU-2", "GPU-3"]));
}

#[test]
fn a_busy_node_is_drained_for_a_gpu_only_while_that_is_wanted() {
    let lab = draining(without(0)).slurmd(&["n1"]).start();
    await_drain(&lab, "n1");
    assert_eq!(pass(&lab, "", 0), json!({"n1": "fenced"}));
    let job = Held::start(&lab, "-w n1 --gres=gpu:h100:1");
    let drains = || {
        set_gpus(&lab, "n1", &[0, 1, 2, 3]);
        // Slurm calls a node silent for a moment after its resume, and a pass leaves such a node alone.
        wait_until("the drain", || pass(&lab, AT_ONCE, 0) == json!({"n1": "waiting"}));
        assert_eq!(reason(&lab, "n1"), "gresgate fence: bringing a GPU back");
    };
    drains();
    set_gpus(&lab, "n1", &[1, 2, 3]);
    assert_eq!(pass(&lab, AT_ONCE, 0), json!({}));
    assert!(!is_drained(&lab, "n1"));

    drains();
    set_state(&lab, "n1", "DRAIN Reason=fan");
    job.end();
    assert_eq!(pass(&lab, AT_ONCE, 0), json!({}));
    assert_eq!((reason(&lab, "n1"), reconfigures(&lab)), ("fan".into(), 1));
}

#[test]
fn a_pass_that_was_killed_is_finished_by_the_next() {
    let lab = draining(without(0)).slurmd(&["n1"]).start();
    await_drain(&lab, "n1");
    let first = Running::paused_after(&lab, "--auto", 2);
    lab.root().gresgate("fence --auto").succeeds().says("another fence is changing the files");
    first.kill();
    assert_eq!(pass(&lab, "", 0), json!({"n1": "finished"}));
    assert_eq!(whole(&lab, "n1"), json!(["GPU-1", "GPU-2", "GPU-3"]));
}

/// n1 does not share the controller's files, and n2 does.
#[test]
fn a_node_that_fails_is_rolled_back_alone_and_not_tried_again() {
    let lab = distant(draining(without(0)));
    lab.write("n2/fake_gpus.conf", &fake(&[1, 2, 3]));
    for name in ["slurm.conf", "gres.conf", "cgroup.conf"] {
        std::os::unix::fs::symlink(lab.path(name), lab.path("n2").join(name)).unwrap();
    }
    lab.start_controller();
    for node in ["n1", "n2"] {
        lab.start_node_with(node, &["-f", lab.path(node).join("slurm.conf").to_str().unwrap()]);
        await_drain(&lab, node);
        wait_until("the inventory", || show_node(&lab, node).contains("\"gresgate\""));
    }
    assert_eq!(pass(&lab, "", 1), json!({"n1": "failed", "n2": "fenced"}));
    assert!(reason(&lab, "n1").starts_with("gresgate fence: failed: n1 does not share these files"));
    assert!(lab.node_field("n1", "Gres").unwrap().starts_with("gpu:a100:2") && !is_drained(&lab, "n2"));
    assert!(lab.node_field("n2", "Gres").unwrap().starts_with("gpu:a100:1"));
    assert_eq!((pass(&lab, "", 0), reconfigures(&lab)), (json!({}), 2));
}
