//! `gresgate sandbox`, and the daemons that every other test starts.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::support::{Lab, Ran, wait_until};

#[test]
fn jobs_run_across_restarts_and_a_reconfigure() {
    let lab = Lab::builder().slurmd(&["n1", "n2"]).start();
    lab.kill_controller();
    assert_eq!(lab.controller_pid(), None);
    lab.start_controller();
    lab.stop_node("n1");
    lab.start_node("n1");
    lab.reconfigure();
    lab.user("alice").run("srun -N2 --gres=gpu:h100:1 id -Gn").succeeds().says("alice gpu-users");
    let job = lab.user("bob").sbatch("-w n1 --exclusive").job_id();
    lab.wait_job(job, "COMPLETED");
}

#[test]
fn an_ordinary_user_runs_a_gpu_job_on_loopback_only() {
    let lab = Lab::builder().create();
    let script = "srun -N2 --gres=gpu:a100:2 printenv CUDA_VISIBLE_DEVICES; \
                  stat -c mode=%a $GRESGATE_SANDBOX; echo dir=$GRESGATE_SANDBOX; ss -Hltnp; exit 7";
    let mut command = lab.user("bob").command("gresgate");
    // Variables meant for the real cluster must not reach the sandbox.
    command
        .args(["sandbox", "--", "sh", "-c", script])
        .env("SLURM_JOB_ID", "99")
        .env("SRUN_CPUS_PER_TASK", "99");
    let ran = Ran::of(&mut command).exits(7).says("0,1\n0,1\n").says("mode=700");
    let sockets: Vec<_> = ran.stdout.lines().filter(|line| line.contains("((\"slurm")).collect();
    assert!(sockets.len() >= 3 && sockets.iter().all(|line| line.contains(" 127.0.0.1:")), "{ran}");
    assert!(!Path::new(&ran.field("dir").unwrap()).exists());
}

#[test]
fn it_works_whatever_the_machine_is_called_and_without_a_network() {
    let lab = Lab::builder().create();
    let script = r#"hostname unknown; ip link set lo up; exec "$0" sandbox -- srun -N2 echo ran"#;
    let mut command = Command::new("unshare");
    command
        .args(["--uts", "--net", "sh", "-ec", script, env!("CARGO_BIN_EXE_gresgate")])
        .current_dir(lab.path("work"));
    Ran::of(&mut command).succeeds().says("ran\nran\n");
}

#[test]
fn ctrl_c_leaves_nothing_behind() {
    let lab = Lab::builder().create();
    let (mut sandbox, dir, pids) = busy_sandbox(&lab);
    killpg(Pid::from_raw(sandbox.id().cast_signed()), Signal::SIGINT).unwrap();
    assert_eq!(sandbox.wait().unwrap().code(), Some(130));
    assert!(!dir.exists());
    assert!(!pids.iter().any(|&pid| kill(pid, None).is_ok()));
}

#[test]
fn sigkill_leaves_nothing_behind() {
    let lab = Lab::builder().create();
    let (mut sandbox, dir, pids) = busy_sandbox(&lab);
    killpg(Pid::from_raw(sandbox.id().cast_signed()), Signal::SIGKILL).unwrap();
    sandbox.wait().unwrap();
    wait_until("the supervisor to clean up", || {
        !dir.exists() && !pids.iter().any(|&pid| kill(pid, None).is_ok())
    });
}

#[test]
fn a_policy_is_checked_applies_to_the_caller_and_cannot_reach_the_sites_records() {
    let lab = Lab::builder().create();
    let policy = "\u{feff}version = 1\nrecords.dir = '@DIR@/work/live'\n[[rule]]\nuse = 'require-gpu'\n";
    lab.write("work/site.toml", policy);
    let script = "sbatch --wrap=true; cd $GRESGATE_SANDBOX; \
                  until [ -s log/gresgate/decisions.jsonl -o -e @DIR@/work/live ]; do sleep 0.1; done";
    lab.user("bob")
        .gresgate(&format!("sandbox --policy site.toml -- sh -c '{script}'"))
        .says("only for GPU jobs");
    assert!(!lab.path("work/live").exists());
    lab.write("work/broken.toml", "version = 2");
    lab.user("bob").gresgate("sandbox --policy broken.toml -- true").exits(1).says("broken.toml:1");
}

#[test]
fn a_policy_judges_the_updates_of_whoever_runs_the_sandbox() {
    let lab = Lab::builder().create();
    lab.write("work/site.toml", "version = 1\n[[rule]]\nuse = 'max-gpus'\nper_job = 2\n");
    let script = "sbatch --hold --gres=gpu:1 --wrap=true; scontrol update JobId=1 Gres=gpu:2 && echo allowed=yes; \
                  scontrol reconfigure; scontrol update JobId=1 Gres=gpu:3 || echo refused=yes; scontrol show job 1";
    for user in ["bob", "root"] {
        let ran = lab.user(user).gresgate(&format!("sandbox --policy site.toml -- sh -c '{script}'"));
        let ran = ran.says("allowed=yes").says("refused=yes");
        assert!(ran.field("TresPerNode").unwrap().ends_with("gpu:2"), "{ran}");
    }
}

#[test]
fn a_command_that_cannot_run_is_named() {
    Lab::builder()
        .create()
        .user("bob")
        .gresgate("sandbox -- no-such-program")
        .exits(1)
        .says("no-such-program");
}

/// A sandbox with a running job, its directory, and the ids of its daemons and of the job's script.
fn busy_sandbox(lab: &Lab) -> (Child, PathBuf, Vec<Pid>) {
    let script = "cd $GRESGATE_SANDBOX; sbatch -Q --wrap 'echo $$ >run/job.pid; sleep 999'; \
                  until [ -s run/job.pid ]; do sleep 0.1; done; pwd; sleep 999";
    let mut command = lab.user("bob").command("gresgate");
    command.args(["sandbox", "--", "sh", "-c", script]).stdout(Stdio::piped()).process_group(0);
    let mut sandbox = command.spawn().unwrap();
    let dir = PathBuf::from(BufReader::new(sandbox.stdout.take().unwrap()).lines().next().unwrap().unwrap());
    let pids = ["munge", "slurmctld", "slurmd-n1", "slurmd-n2", "job"]
        .map(|name| fs::read_to_string(dir.join(format!("run/{name}.pid"))).unwrap().trim().parse().unwrap());
    (sandbox, dir, pids.map(Pid::from_raw).into())
}
