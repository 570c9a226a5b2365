//! The job_submit role at its work: verdicts, messages and records.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use gresgate::policy::{Policy, decide};
use gresgate::record::decision::Decisions;
use gresgate::record::log::{Reader, with_rotated};
use gresgate::record::status::Status;
use serde_json::json;

use crate::support::{DECISIONS, Lab, RELEASE, Ran, wait_for};

pub const TWO_GPUS: &str = r#"version = 1

[[rule]]
name = "two-gpus"
when = "job.gpus.min > 2"
deny = "A job may have 2 GPUs, not {job.gpus.min}."
"#;

const HOUSE: &str = r#"version = 1

[[rule]]
use = "require-gpu"
partitions = ["gpu"]

[[rule]]
name = "default-time"
default.time_limit = "4:00:00"

[[rule]]
name = "two-gpus"
when = "job.gpus.min > 2"
deny = "A job may have 2 GPUs, not {job.gpus.min}."

[[rule]]
name = "h100-is-for-gpu-users"
when = '"h100" in job.gpus.types && !("gpu-users" in user.groups)'
deny = "H100s are for the group gpu-users, {user.name}."

[[rule]]
name = "on-trial"
mode = "audit"
when = 'job.name == "tried"'
deny = "Not yet."
"#;

/// Waits until the status in `directory` is as `wanted`.
#[track_caller]
pub fn wait_status(lab: &Lab, directory: &str, wanted: impl Fn(&Status) -> bool) -> Status {
    wait_for("the status", || Status::read(&lab.path(directory)).ok().filter(&wanted))
}

/// Stops the controller, and judges each of its records again by the policy on disk.
pub fn assert_replay_changes_nothing(lab: &Lab) {
    lab.stop_controller();
    let policy = Policy::parse("policy", lab.read("gresgate.toml").as_bytes()).unwrap();
    let mut count = 0;
    for found in Decisions::new(Reader::new(with_rotated(&lab.path(DECISIONS))).unwrap()) {
        let (record, cluster) = found.unwrap();
        let again = decide(&policy, cluster.as_deref(), &record.submission(), &record.owner);
        assert_eq!((again.outcome, &again.message), (record.decided(), &record.message), "{record:?}");
        assert_eq!(again.rewritten.as_deref().unwrap_or(&record.job), &record.final_job());
        count += 1;
    }
    assert_eq!(count, Status::read(&lab.path("log/gresgate")).unwrap().recorded);
    assert!(count > 0);
}

#[test]
fn each_decision_is_recorded_with_what_a_replay_needs() {
    let lab = Lab::builder().policy(HOUSE).start();
    let named = |name: &'static str| lab.wait_record(DECISIONS, move |record| record["job"]["name"] == name);
    let secret = "--export=ALL,TOKEN=hunter2 --wrap='echo hunter2'";
    let job = lab.user("alice").sbatch(&format!("--hold -J fine --gres=gpu:h100:2 {secret}")).job_id();
    let record = named("fine");
    assert_eq!(
        (&record["v"], &record["event"], &record["outcome"]),
        (&json!(1), &json!("submit"), &json!("accept"))
    );
    assert_eq!(record["job"]["gpus"], json!({"asked": 2, "min": 2, "max": 2}));
    assert_eq!((&record["rules"], &record["changed"]), (&json!(["default-time"]), &json!(["time_limit"])));
    assert_eq!(record["owner"]["user"], json!({"name": "alice", "groups": ["alice", "gpu-users"]}));
    assert_eq!(lab.job_field(job, "TimeLimit").unwrap(), "04:00:00");

    lab.user("bob")
        .sbatch("-J barred -t5 --gpus=h100:1")
        .fails()
        .says("H100s are for the group gpu-users, bob.");
    let record = named("barred");
    assert_eq!((&record["outcome"], &record["rules"]), (&json!("reject"), &json!(["h100-is-for-gpu-users"])));
    lab.user("bob").sbatch("--hold -J tried -G1").succeeds();
    assert_eq!(named("tried")["audited"], json!(["on-trial"]));
    lab.root().sbatch("--hold -J whole --exclusive").succeeds();
    assert_eq!(named("whole")["job"]["gpus"], json!({"asked": 0, "min": 4, "max": 4}));

    let refused = lab.user("alice").run(&format!("scontrol update JobId={job} Gres=gpu:3")).fails();
    if RELEASE < "23.02" {
        lab.wait_log("slurmctld", &format!("update of job {job}: "));
    } else {
        refused.says("A job may have 2 GPUs, not 3.");
    }
    let record = lab.wait_record(DECISIONS, |record| record["event"] == "modify");
    assert_eq!((&record["update"]["job_id"], &record["job"]["gpus"]["min"]), (&json!(job), &json!(3)));

    let status = wait_status(&lab, "log/gresgate", |status| status.recorded == 5);
    assert_eq!(
        (status.submit.accept, status.submit.reject, status.modify.reject, status.latency.count),
        (3, 1, 1, 5)
    );
    assert_eq!(status.rules.iter().find(|firings| firings.rule == "two-gpus").unwrap().count, 1);
    assert!(!lab.read(DECISIONS).contains("hunter2"));
    for file in glob::glob(&format!("{}/[ls]*/gresgate/**/*", lab.path("").display())).unwrap().flatten() {
        assert_eq!(fs::metadata(&file).unwrap().mode() & 0o007, 0, "{file:?}");
    }
    assert_replay_changes_nothing(&lab);
}

/// Field scenario 1.
#[test]
fn every_spelling_makes_a_gpu_job_and_meets_the_limit() {
    let nodes = "NodeName=n[1-2] Sockets=1 CoresPerSocket=16 RealMemory=64000 Gres=gpu:a100:2,gpu:h100:2\n\
                 PartitionName=gpu Nodes=n[1-2] Default=YES State=UP";
    let lab = Lab::builder().nodes(nodes).policy(HOUSE).start();
    let alice = lab.user("alice");
    alice.sbatch("--hold").fails().says("require-gpu");
    for spelling in [
        "--gres=gpu:#",
        "--gpus=#",
        "--gpus-per-node=#",
        "--sockets-per-node=1 --gpus-per-socket=#",
        "-n# --gpus-per-task=1",
        "-n# --ntasks-per-gpu=1",
    ] {
        alice.sbatch(&format!("--hold {}", spelling.replace('#', "1"))).succeeds();
        alice
            .sbatch(&format!("--hold {}", spelling.replace('#', "3")))
            .fails()
            .says("may have 2 GPUs, not 3");
    }
    // Slurm's copy of a queued job lacks this option, so it is read another way.
    let job = alice.sbatch("--hold -n4 --ntasks-per-gpu=2").job_id();
    alice.run(&format!("scontrol update JobId={job} NumTasks=6")).fails();
    assert_eq!(
        lab.wait_record(DECISIONS, |record| record["event"] == "modify")["update"]["old"]["tasks_per_gpu"],
        2
    );
}

#[test]
fn a_users_text_stays_text() {
    let policy = "version = 1\n[[rule]]\nname = 'echo'\nwhen = 'job.gpus.min > 0'\ndeny = 'no <{job.name}>'";
    let lab = Lab::builder().policy(policy).start();
    let name = OsStr::from_bytes(b"%s%n \"q\"\ngresgate: forged\x1b[2J caf\xe9");
    let sbatch =
        |options: &[&str]| Ran::of(lab.user("bob").command("sbatch").args(options).arg("-J").arg(name));
    sbatch(&["--wrap=true", "-G1"]).fails().says(r#"no <%s%n "q"\ngresgate: forged\u{1b}[2J caf\xe9>"#);
    let job = sbatch(&["--wrap=true", "--hold", "--parsable"]).job_id();
    lab.user("bob").run(&format!("scontrol update JobId={job} Gres=gpu:1")).fails();

    lab.wait_record(DECISIONS, |record| record["event"] == "modify");
    let names: Vec<_> = lab.records(DECISIONS).iter().map(|record| record["job"]["name"].clone()).collect();
    assert_eq!(names, ["%s%n \"q\"\ngresgate: forged\x1b[2J caf\\xe9"; 3]);
    assert!(!lab.log("slurmctld").contains("\ngresgate: forged"));
    let kept = lab.root().command("squeue").args(["--noheader", "--format=%j"]).output().unwrap().stdout;
    assert!(kept.ends_with(b"caf\xe9\n"), "the job's name was changed: {kept:?}");
}

#[test]
fn it_works_after_lua() {
    let lua = r#"function slurm_job_submit(job, partitions, uid)
        if job.name == "barred" then slurm.log_user("lua refuses") return slurm.ERROR end
        if job.name == "more" then job.tres_per_job = job.tres_per_job:gsub("1", "3") end
        slurm.log_user("lua was here")
        return slurm.SUCCESS
    end
    function slurm_job_modify(change, job, partitions, uid) return slurm.SUCCESS end"#;
    let lab = Lab::builder()
        .conf("JobSubmitPlugins=lua,gresgate")
        .file("job_submit.lua", lua)
        .policy(TWO_GPUS)
        .start();
    let bob = lab.user("bob");
    let job = bob.sbatch("--hold -G1").says("lua was here").job_id();
    bob.sbatch("--hold -J barred").fails().says("lua refuses");
    let both = bob.sbatch("--hold -G1 -J more").fails().says("may have 2 GPUs, not 3");
    assert!(both.stderr.lines().any(|line| line.ends_with("lua was here")), "{both}");
    bob.run(&format!("scontrol update JobId={job} Gres=gpu:3")).fails();

    // Up to 23.02 this unloads the plugin and loads it again in the same process.
    lab.write("slurm.conf", &lab.read("slurm.conf").replace("lua,gresgate", "gresgate"));
    lab.reconfigure();
    bob.sbatch("--hold -J barred").succeeds();
    bob.sbatch("--hold -G3 -J last").fails().says("may have 2 GPUs");
    lab.wait_record(DECISIONS, |record| record["job"]["name"] == "last");
}

#[test]
fn a_job_is_judged_on_the_cluster_as_it_is_now() {
    let policy = "version = 1\n[[rule]]\nname = 'tell'\nwarn = 'sees {job.partition}:{job.gpus.max}.'";
    let nodes = "NodeName=n1 CPUs=16 Gres=gpu:a100:2,gpu:h100:2\nNodeName=n2 CPUs=16 Gres=gpu:3\n\
                 PartitionName=gpu Nodes=n1 Default=YES\nPartitionName=other Nodes=n2";
    let lab = Lab::builder().nodes(nodes).policy(policy).start();
    let sees = |options: &str, expected: &str| {
        lab.user("bob").sbatch(&format!("--hold --exclusive {options}")).succeeds().says(expected);
    };
    let change = |line: &str| lab.root().run(line).succeeds();
    sees("", "sees gpu:4.");

    change("scontrol update PartitionName=other Default=YES");
    sees("", "sees other:3.");
    change(
        "scontrol create reservation Reservation=r Start=now+1day Duration=60 Users=bob PartitionName=gpu Nodes=n1",
    );
    sees("--reservation=r", "sees gpu:4.");

    lab.stop_controller();
    lab.write("nodes.conf", &lab.read("nodes.conf").replace("Gres=gpu:3", "Gres=gpu:7"));
    lab.start_controller();
    sees("-p other", "sees other:7.");
    assert_replay_is_exact_after_changes(&lab);
}

/// The log names each cluster, and holds it where it changed.
fn assert_replay_is_exact_after_changes(lab: &Lab) {
    lab.stop_controller();
    fs::remove_dir_all(lab.path("log/gresgate/clusters")).unwrap();
    let policy = Policy::parse("policy", lab.read("gresgate.toml").as_bytes()).unwrap();
    let again = Decisions::new(Reader::new(vec![lab.path(DECISIONS)]).unwrap()).map(|found| {
        let (record, cluster) = found.unwrap();
        assert_eq!(
            decide(&policy, cluster.as_deref(), &record.submission(), &record.owner).message,
            record.message
        );
    });
    assert_eq!(again.count(), 4);
}

#[test]
fn an_accepted_update_carries_no_stale_error() {
    let nodes = "NodeName=n[1-2] CPUs=16 Gres=gpu:a100:2,gpu:h100:2\n\
                 PartitionName=gpu Nodes=n1 Default=YES\nPartitionName=other Nodes=n2";
    let lab = Lab::builder().nodes(nodes).policy(HOUSE).start();
    // Slurm reads a job's environment for us, and an allocation has no such file.
    let mut waiting = lab.user("bob").command("salloc");
    let _salloc = crate::support::Process::start(&lab, "salloc", waiting.args(["--hold", "-G1", "true"]));
    lab.wait_log("salloc", "queued and waiting");
    lab.user("bob").run("scontrol update JobId=1 Partition=other").succeeds();
    assert_eq!(lab.job_field(1, "Partition").unwrap(), "other");
}
