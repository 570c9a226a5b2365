//! What admins, jobs and other fences can do while a fence is at work.

use nix::sys::signal::Signal;
use serde_json::json;

use super::cluster::{Held, apply, distant, files, line_per_gpu, reason, set_state, share_files, without};
use super::running::Running;
use crate::node::{grant, is_drained, show_node};
use crate::support::{Lab, wait_until};

const RECONFIGURES: bool = cfg!(slurm_since = "23.11");
const ADMINS_DRAIN: &str = "DRAIN Reason=fan";

fn one_node() -> Lab {
    without(0).slurmd(&["n1"]).start()
}

/// Runs the command again, after the restarts that older releases need.
#[track_caller]
fn finish(lab: &Lab, arguments: &str, restart_slurmd: impl Fn()) -> String {
    if !RECONFIGURES {
        lab.root().gresgate(&format!("fence {arguments} --apply")).exits(1).says("the new GPUs of n1 yet");
        lab.stop_controller();
        lab.start_controller();
        lab.stop_node("n1");
        restart_slurmd();
    }
    let said = lab.root().gresgate(&format!("fence {arguments} --apply")).succeeds().stderr;
    lab.root().run("scontrol show reservation").says("No reservations");
    assert!(!lab.path("gresgate-fence.json").exists());
    said
}

#[test]
fn gpu_jobs_are_waited_for_and_an_interrupt_gives_the_node_back() {
    let lab = one_node();
    let (job, original) = (Held::start(&lab, "-w n1 --gres=gpu:h100:1"), files(&lab));
    let without_gpus = Held::start(&lab, "-w n1");
    let fence = Running::waiting(&lab);
    assert!(is_drained(&lab, "n1") && files(&lab) == original);
    fence.signal(Signal::SIGINT).ends(1, "resumed n1");
    assert!(!is_drained(&lab, "n1") && files(&lab) == original);

    let fence = Running::waiting(&lab);
    job.end();
    fence.ends(0, if RECONFIGURES { "in service" } else { "restart slurmctld" });
    assert_ne!(files(&lab), original);
    without_gpus.end();
}

#[test]
fn an_admins_drain_outlasts_an_interrupt_an_edit_and_a_success() {
    let lab = one_node();
    let drained_meanwhile = || {
        let job = Held::start(&lab, "-w n1 --gres=gpu:h100:1");
        let fence = Running::waiting(&lab);
        set_state(&lab, "n1", ADMINS_DRAIN);
        (job, fence)
    };
    let still_drained = || assert!(is_drained(&lab, "n1") && reason(&lab, "n1") == "fan");

    let (job, fence) = drained_meanwhile();
    fence.signal(Signal::SIGINT).ends(1, "stays out of service: fan");
    still_drained();
    job.end();
    set_state(&lab, "n1", "RESUME");

    let (job, fence) = drained_meanwhile();
    lab.write("nodes.conf", &format!("{}# rack 7\n", lab.read("nodes.conf")));
    let edited = files(&lab);
    job.end();
    fence.ends(1, "changed it meanwhile");
    still_drained();
    assert_eq!(files(&lab), edited);
    set_state(&lab, "n1", "RESUME");

    let (job, fence) = drained_meanwhile();
    job.end();
    fence.ends(0, "wrote");
    assert!(finish(&lab, "n1", || lab.start_node("n1")).contains("stays out of service: fan"));
    still_drained();
}

/// The undo makes Slurm refuse the node's registration, which overwrites the reason.
#[cfg(slurm_since = "23.11")]
#[test]
fn an_admins_reason_outlasts_a_refused_registration() {
    let lab = without(0).file("gres.conf", super::cluster::DETECTION_ALONE).slurmd(&["n1"]).start();
    apply(&lab, "n1");
    set_state(&lab, "n1", ADMINS_DRAIN);
    lab.root().gresgate("fence n1 --undo --apply").exits(1).says("reported lower").says("rolled back");
    assert!(is_drained(&lab, "n1") && reason(&lab, "n1") == "fan");
}

#[test]
fn a_resume_while_it_waits_calls_the_fence_off() {
    let lab = one_node();
    let (job, original) = (Held::start(&lab, "-w n1 --gres=gpu:h100:1"), files(&lab));
    let fence = Running::waiting(&lab);
    set_state(&lab, "n1", "RESUME");
    fence.ends(1, "someone resumed n1");
    assert!(!is_drained(&lab, "n1") && files(&lab) == original);
    job.end();
}

#[test]
fn a_resume_just_before_the_reconfigure_kills_no_job() {
    let lab = one_node();
    let original = files(&lab);
    let fence = Running::paused_after(&lab, "n1 --apply", 2);
    set_state(&lab, "n1", "RESUME");
    let job = Held::submit(&lab, "-w n1 --gres=gpu:h100:1");
    if RECONFIGURES {
        wait_until("the node to respond", || !show_node(&lab, "n1").contains("NOT_RESPONDING"));
        // Even a resume that came after the fence's last look could start no job.
        lab.user("bob").run("srun --immediate=3 -w n1 --gres=gpu:h100:1 true").fails();
        assert_eq!(lab.job_field(job.1, "JobState").unwrap(), "PENDING");
    } else {
        job.await_start();
    }
    fence.ends(1, "someone resumed n1");
    assert_eq!(files(&lab), original);
    job.await_start();
    lab.reconfigure();
    job.end();
}

#[test]
fn a_second_fence_on_the_node_is_refused() {
    let lab = one_node();
    let (job, original) = (Held::start(&lab, "-w n1 --gres=gpu:h100:1"), files(&lab));
    let first = Running::waiting(&lab);
    for arguments in ["", "--undo", "--gpu 3"] {
        lab.root()
            .gresgate(&format!("fence n1 {arguments} --apply"))
            .exits(1)
            .says("another fence is at work");
    }
    lab.root().gresgate("fence n1").succeeds();
    assert!(is_drained(&lab, "n1"));
    first.signal(Signal::SIGTERM).ends(1, "resumed n1");
    assert_eq!(files(&lab), original);
    job.end();
    apply(&lab, "n1");
}

#[test]
fn a_fence_that_was_killed_after_both_writes_is_finished() {
    let lab = distant(without(0).file("gres.conf", &line_per_gpu()));
    share_files(&lab);
    lab.start_controller();
    let start_slurmd = || lab.start_node_with("n1", &["-f", lab.path("n1/slurm.conf").to_str().unwrap()]);
    start_slurmd();
    wait_until("the inventory", || show_node(&lab, "n1").contains("\"gresgate\""));
    Running::paused_after(&lab, "n1 --apply", 2).kill();
    assert!(finish(&lab, "n1", start_slurmd).contains("n1 is in service with a100:1,h100:2"));
    assert!(lab.node_field("n1", "Gres").unwrap().starts_with("gpu:a100:1"));
}

/// Index 1 is another GPU in the files that the first run wrote.
#[test]
fn a_killed_fence_takes_out_no_second_gpu_when_it_is_run_again() {
    let lab = super::cluster::healthy().slurmd(&["n1"]).start();
    Running::paused_after(&lab, "n1 --gpu 1 --apply", 2).kill();
    finish(&lab, "n1 --gpu 1", || lab.start_node("n1"));
    assert_eq!(grant(&lab, "n1", "--exclusive")["granted"], json!({"a100": 1, "h100": 2}));
}

#[test]
fn a_fence_that_was_killed_between_the_writes_starts_over() {
    let lab = one_node();
    Running::paused_after(&lab, "n1 --apply", 1).kill();
    apply(&lab, "n1");
    assert_eq!(grant(&lab, "n1", "--exclusive")["granted"], json!({"a100": 1, "h100": 2}));
}

#[cfg(slurm_since = "23.11")]
#[test]
fn the_jobs_of_other_nodes_are_safe_from_the_reconfigure() {
    let lab = super::cluster::start(without(0));
    let (job, original) = (Held::start(&lab, "-w n2 --gres=gpu:h100:1"), files(&lab));
    let refused = |cause| {
        let before = files(&lab);
        lab.root().gresgate("fence n1 --apply").exits(1).says(cause);
        assert!(!is_drained(&lab, "n1") && files(&lab) == before);
    };
    lab.write("nodes.conf", &original[1].replace("h100:2", "h100:1"));
    lab.write("fake_gpus.conf", &crate::node::fake(&[1, 2]));
    refused("would kill the GPU jobs on n2");
    lab.write("nodes.conf", &original[1]);

    lab.root().run("scontrol create PartitionName=course Nodes=n2").succeeds();
    let student = Held::start(&lab, "-p course");
    refused("the partition course has jobs");
    student.end();
    lab.wait_job(lab.user("bob").sbatch("-w n2").job_id(), "COMPLETED");

    std::fs::rename(lab.path("dev/nvidia0"), lab.path("dev/away")).unwrap();
    refused("its slurmd would not survive");
    std::fs::rename(lab.path("dev/away"), lab.path("dev/nvidia0")).unwrap();

    apply(&lab, "n1");
    job.end();
}
