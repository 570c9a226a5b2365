//! `gresgate fence NODE` when nothing else happens meanwhile.

use std::fs;

use serde_json::json;

use super::cluster::{DETECTION_ALONE, apply, await_drain, draining, files, healthy, reason, start, without};
use crate::node::{each, fake, grant, is_drained, show_node};
use crate::support::{Builder, Lab, RELEASE};

/// Waits until the records that `gresgate usage` reads say that n1 has lost an a100 in this way.
#[track_caller]
fn await_loss(lab: &Lab, loss: &str) {
    let has_it = |nodes: &serde_json::Value| nodes["names"] == "n1" && nodes[loss] == json!({"a100": 1});
    lab.wait_record("log/gresgate/capacity.jsonl", |record| {
        record["nodes"].as_array().unwrap().iter().any(has_it)
    });
}

fn fence_and_undo(builder: Builder, absent: usize, is_invalid: bool) {
    let lab = start(builder);
    assert_eq!(show_node(&lab, "n1").contains("INVALID_REG"), is_invalid);
    let a100 = &lab.root().gresgate("nodes n1 --json").exits(1).json()[0];
    assert_eq!([&a100["configured"], &a100["detected"]], [2, 1]);
    await_loss(&lab, "missing");
    let original = files(&lab);
    lab.root()
        .gresgate("fence n1")
        .succeeds()
        .says("a100:2,h100:2 becomes a100:1,h100:2")
        .says("+NodeName=n1 ");
    lab.root().gresgate("fence n2").succeeds().says("nothing to change");
    assert_eq!(files(&lab), original);

    apply(&lab, "n1");
    let whole = grant(&lab, "n1", "--exclusive");
    assert_eq!((&whole["granted"], &whole["verdict"]), (&json!({"a100": 1, "h100": 2}), &json!("ok")));
    assert_eq!(each(&whole, "uuid"), json!([format!("GPU-{}", 1 - absent), "GPU-2", "GPU-3"]));
    lab.root().sbatch("-w n1 --gres=gpu:a100:2").fails();
    let other = grant(&lab, "n2", "--exclusive");
    assert_eq!((&other["granted"], &other["verdict"]), (&json!({"a100": 2, "h100": 2}), &json!("ok")));
    lab.root().gresgate("nodes").succeeds();
    await_loss(&lab, "fenced");

    lab.write("fake_gpus.conf", &fake(&[0, 1, 2, 3]));
    apply(&lab, "n1 --undo");
    assert_eq!(files(&lab), original);
    assert_eq!(each(&grant(&lab, "n1", "--exclusive"), "uuid"), json!(["GPU-0", "GPU-1", "GPU-2", "GPU-3"]));
}

#[test]
fn file_lines_and_the_first_a100() {
    fence_and_undo(without(0), 0, false);
}

#[test]
fn file_lines_and_the_second_a100() {
    fence_and_undo(without(1), 1, false);
}

#[test]
fn detection_alone_and_the_first_a100() {
    fence_and_undo(without(0).file("gres.conf", DETECTION_ALONE), 0, true);
}

#[test]
fn detection_alone_and_the_second_a100() {
    fence_and_undo(without(1).file("gres.conf", DETECTION_ALONE), 1, true);
}

#[test]
fn a_node_whose_slurmd_cannot_start_is_brought_back() {
    let lab = Lab::builder().slurmd(&["n1"]).start();
    lab.stop_node("n1");
    fs::remove_file(lab.path("dev/nvidia0")).unwrap();
    lab.root().gresgate("audit --node n1").exits(1).says("nvidia0 is missing");
    if RELEASE == "23.02" {
        lab.root()
            .gresgate("fence n1 --apply")
            .exits(1)
            .says("a line of its own")
            .says("nothing was changed");
        lab.write("gres.conf", &super::cluster::line_per_gpu());
    }
    assert_eq!(lab.root().gresgate("fence n1 --apply --json").succeeds().json()["outcome"], "needs_restart");
    if RELEASE < "23.11" {
        lab.stop_controller();
        lab.start_controller();
    }
    lab.start_node("n1");
    lab.root().gresgate("fence n1 --apply").succeeds().says("in service");
    assert_eq!(grant(&lab, "n1", "--exclusive")["granted"], json!({"a100": 1, "h100": 2}));
    lab.root().gresgate("fence n1 --undo --apply").exits(1).says("nvidia0 is still absent");
}

#[test]
fn a_node_with_its_own_copy_of_the_files_is_not_fenced() {
    let lab = without(0).start();
    for name in ["slurm.conf", "nodes.conf", "gres.conf", "cgroup.conf", "fake_gpus.conf"] {
        lab.write(&format!("copy/{name}"), &lab.read(name).replace("/nodes.conf", "/copy/nodes.conf"));
    }
    lab.start_node_with("n1", &["-f", lab.path("copy/slurm.conf").to_str().unwrap()]);
    let original = files(&lab);
    lab.root().gresgate("fence n1 --apply").exits(1).says("n1 does not share").says("nothing was changed");
    assert!(!is_drained(&lab, "n1") && files(&lab) == original);
}

/// Older releases are not reconfigured, so there is no result to roll back.
#[cfg(slurm_since = "23.11")]
#[test]
fn a_result_that_is_wrong_is_rolled_back() {
    let lab = start(without(0).file("gres.conf", DETECTION_ALONE));
    apply(&lab, "n1");
    let fenced = files(&lab);
    lab.root()
        .gresgate("fence n1 --undo --apply")
        .exits(1)
        .says("refuses the registration")
        .says("rolled back");
    assert_eq!(files(&lab), fenced);
    assert_eq!(grant(&lab, "n1", "--exclusive")["granted"], json!({"a100": 1, "h100": 2}));
}

/// n1 is another machine with its own files, and only `extra` tells of it.
#[cfg(slurm_since = "23.11")]
#[test]
fn a_distant_node_that_does_not_share_the_files_is_found_out() {
    let lab = super::cluster::distant(without(0));
    lab.start_controller();
    lab.root().gresgate("fence n1").exits(1).says("has not reported");
    lab.start_node_with("n1", &["-f", lab.path("n1/slurm.conf").to_str().unwrap()]);
    crate::support::wait_until("the inventory", || show_node(&lab, "n1").contains("\"gresgate\""));
    let original = files(&lab);
    lab.root()
        .gresgate("fence n1 --apply")
        .exits(1)
        .says("n1 does not share these files")
        .says("rolled back");
    assert!(!is_drained(&lab, "n1") && files(&lab) == original);

    super::cluster::share_files(&lab);
    apply(&lab, "n1");
    assert!(lab.node_field("n1", "Gres").unwrap().starts_with("gpu:a100:1"));
}

#[test]
fn a_healthy_gpu_is_taken_out_by_any_of_its_names() {
    let lab = start(healthy());
    let original = files(&lab);
    let after = |id: &str| {
        let answer = lab.root().gresgate(&format!("fence n1 --gpu {id} --json")).succeeds().json();
        answer["fenced"].as_array().unwrap().iter().map(|gpu| gpu["uuid"].clone()).collect::<Vec<_>>()
    };
    for id in ["GPU-2", "gpu-2", "@DIR@/dev/nvidia2", "nvidia2", "2"] {
        assert_eq!(after(id), ["GPU-2"], "{id}");
    }
    assert_eq!(after("0,3"), ["GPU-0", "GPU-3"]);
    lab.root().gresgate("fence n1 --gpu 4 --apply").exits(1).says("has no GPU `4`").says("3: h100");
    assert!(!is_drained(&lab, "n1") && files(&lab) == original);

    apply(&lab, "n1 --gpu 2");
    assert_eq!(each(&grant(&lab, "n1", "--exclusive"), "uuid"), json!(["GPU-0", "GPU-1", "GPU-3"]));
    lab.root().gresgate("fence n1 --gpu GPU-2 --apply").succeeds().says("nothing to change");
    apply(&lab, "n1 --undo");
    assert_eq!(files(&lab), original);
}

#[test]
fn a_healthy_gpu_that_slurm_detects_is_taken_out() {
    let lab = start(healthy().file("gres.conf", DETECTION_ALONE));
    apply(&lab, "n1 --gpu GPU-0");
    assert_eq!(each(&grant(&lab, "n1", "--exclusive"), "uuid"), json!(["GPU-1", "GPU-2", "GPU-3"]));
}

#[test]
fn a_pass_that_may_not_reconfigure_only_lists_the_nodes() {
    let lab = start(draining(without(0)));
    await_drain(&lab, "n1");
    let before = (files(&lab), reason(&lab, "n1"));
    let ran = match cfg!(slurm_since = "23.11") {
        true => lab.root().gresgate("fence --auto --dry-run"),
        false => lab.root().gresgate("fence --auto").says("so --auto changes nothing"),
    };
    let listed = ran.succeeds().says("n1: planned: a100").says("a100:2,h100:2 becomes a100:1,h100:2").stdout;
    assert_eq!((listed.lines().count(), (files(&lab), reason(&lab, "n1"))), (1, before));
}
