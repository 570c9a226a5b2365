//! `gresgate fence` on a node with `gpu:a100:2,gpu:h100:2` that lacks one a100.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{each, fake, grant, hold, is_drained, show_node};
use crate::support::{Builder, Lab, RELEASE, wait_until};

const DETECTION_ALONE: &str = "# no File= lines\n";

fn without(absent: usize) -> Builder {
    Lab::builder()
        .file("fake_gpus.conf", &fake(&[1 - absent, 2, 3]))
        .plugstack("log_dir=@DIR@/log publish=extra")
}

/// Starts n1, and an n2 that shares every file but has all its GPUs.
fn start(builder: Builder) -> Lab {
    let lab = builder.file("n2/fake_gpus.conf", &fake(&[0, 1, 2, 3])).slurmd(&["n1"]).start();
    for name in ["slurm.conf", "gres.conf", "cgroup.conf"] {
        symlink(lab.path(name), lab.path("n2").join(name)).unwrap();
    }
    lab.start_node_with("n2", &["-f", lab.path("n2/slurm.conf").to_str().unwrap()]);
    lab
}

/// Carries a change out, with the restarts that older releases ask for.
#[track_caller]
fn apply(lab: &Lab, arguments: &str) {
    let mut ran = lab.root().gresgate(&format!("fence {arguments} --apply")).succeeds();
    if RELEASE < "23.11" {
        ran.says("restart slurmctld, then slurmd on n1");
        lab.root().gresgate(&format!("fence {arguments} --apply")).exits(1).says("restart slurmctld");
        lab.stop_controller();
        lab.start_controller();
        lab.stop_node("n1");
        lab.start_node("n1");
        ran = lab.root().gresgate(&format!("fence {arguments} --apply")).succeeds();
    }
    ran.says("n1 is in service");
}

fn files(lab: &Lab) -> [String; 3] {
    ["slurm.conf", "nodes.conf", "gres.conf"].map(|name| lab.read(name))
}

fn fence_and_undo(builder: Builder, absent: usize, is_invalid: bool) {
    let lab = start(builder);
    assert_eq!(show_node(&lab, "n1").contains("INVALID_REG"), is_invalid);
    let a100 = &lab.root().gresgate("nodes n1 --json").exits(1).json()[0];
    assert_eq!([&a100["configured"], &a100["detected"]], [2, 1]);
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
fn running_gpu_jobs_are_waited_for_and_an_interrupt_gives_the_node_back() {
    let lab = without(0).slurmd(&["n1"]).start();
    let (job, original) = (hold(&lab, "-w n1 --gres=gpu:h100:1"), files(&lab));
    let waiting = || {
        let mut command = lab.root().command("gresgate");
        let said = fs::File::create(lab.path("said")).unwrap();
        let fence =
            command.args(["fence", "n1", "--apply"]).stdout(Stdio::null()).stderr(said).spawn().unwrap();
        wait_until("the fence to wait", || lab.read("said").contains("waiting for the GPU jobs"));
        assert!(is_drained(&lab, "n1") && files(&lab) == original);
        fence
    };
    let mut fence = waiting();
    kill(Pid::from_raw(fence.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(fence.wait().unwrap().code(), Some(1));
    assert!(!is_drained(&lab, "n1") && files(&lab) == original);

    let mut fence = waiting();
    lab.write("work/end", "");
    assert!(fence.wait().unwrap().success(), "{}", lab.read("said"));
    assert_eq!(
        [lab.job_field(job, "JobState").unwrap(), lab.job_field(job, "Restarts").unwrap()],
        ["COMPLETED", "0"]
    );
    assert_ne!(files(&lab), original);
}

#[test]
fn a_node_whose_slurmd_cannot_start_is_brought_back() {
    let lab = Lab::builder().slurmd(&["n1"]).start();
    lab.stop_node("n1");
    fs::remove_file(lab.path("dev/nvidia0")).unwrap();
    lab.root().gresgate("audit --node n1").exits(1).says("nvidia0 is missing");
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
    let lab = without(0).conf("CommunicationParameters=NoCtldInAddrAny").create();
    lab.root().run("ip address replace 192.0.2.1/32 dev lo").succeeds();
    lab.write("nodes.conf", &lab.read("nodes.conf").replace("127.0.0.1", "192.0.2.1"));
    let own = |text: String| {
        text.replace("/nodes.conf", "/n1/nodes.conf")
            .replace("/spool/%n", "/n1")
            .replace("/plugstack", "/n1/plugstack")
    };
    for name in ["slurm.conf", "nodes.conf", "gres.conf", "cgroup.conf", "fake_gpus.conf", "plugstack.conf"] {
        lab.write(&format!("n1/{name}"), &own(lab.read(name)).replace("/log publish", "/n1 publish"));
    }
    fs::remove_file(lab.path("fake_gpus.conf")).unwrap();
    lab.start_controller();
    lab.root().gresgate("fence n1").exits(1).says("has not reported");
    lab.start_node_with("n1", &["-f", lab.path("n1/slurm.conf").to_str().unwrap()]);
    wait_until("the inventory", || show_node(&lab, "n1").contains("\"gresgate\""));
    let original = files(&lab);
    lab.root()
        .gresgate("fence n1 --apply")
        .exits(1)
        .says("n1 does not share these files")
        .says("rolled back");
    assert!(!is_drained(&lab, "n1") && files(&lab) == original);

    for name in ["nodes.conf", "gres.conf"] {
        fs::remove_file(lab.path("n1").join(name)).unwrap();
        symlink(lab.path(name), lab.path("n1").join(name)).unwrap();
    }
    apply(&lab, "n1");
    assert!(lab.node_field("n1", "Gres").unwrap().starts_with("gpu:a100:1"));
}
