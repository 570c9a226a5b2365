//! slurmctld in less usual places: as a backup, without root, and with a name service that hangs.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use crate::decisions::TWO_GPUS;
use crate::support::{DECISIONS, Lab, Process, RELEASE, Roles, wait_until};

/// Starts a slurmctld in namespaces of its own, after the shell line `first`.
fn start_apart(lab: &Lab, name: &str, conf: &str, first: &str) -> Process {
    let mut command = lab.root().command("unshare");
    command.args([
        "--uts",
        "--mount",
        "--propagation=unchanged",
        "sh",
        "-ec",
        &format!("{first}\nexec slurmctld -D"),
    ]);
    Process::start(lab, name, command.env("SLURM_CONF", lab.path(conf)))
}

#[test]
fn a_backup_writes_nothing_until_it_takes_over() {
    let hosts = "SlurmctldHost=lab(127.0.0.1)\nSlurmctldHost=127.0.0.2(127.0.0.2)\nSlurmctldTimeout=30";
    let lab = Lab::builder().conf(hosts).policy(TWO_GPUS).create();
    // The sandbox would call both hosts "localhost".
    let start_primary = || start_apart(&lab, "primary", "slurm.conf", "unset LD_PRELOAD");
    let primary = start_primary();
    lab.wait_log("slurmctld", "Running as primary");
    let bob = lab.user("bob");
    let own_files = lab.read("slurm.conf").replace("log/slurmctld.log", "log/backup/slurmctld.log");
    lab.write("backup.conf", &own_files.replace("slurmctld.pid", "backup.pid"));
    fs::create_dir(lab.path("log/backup")).unwrap();
    let mut backup = start_apart(&lab, "backup", "backup.conf", "unset LD_PRELOAD; hostname 127.0.0.2");
    backup.wait_until("the backup", || lab.root().run("scontrol ping").stdout.matches(" is UP").count() == 2);

    // It follows the policy meanwhile, and a broken one leaves it the last good one too.
    lab.write("gresgate.toml", &TWO_GPUS.replace('2', "3"));
    wait_until("the new policy", || lab.read("state/gresgate/gresgate.toml").contains("may have 3"));
    lab.write("gresgate.toml", "version = ");
    lab.wait_log("backup/slurmctld", "was not loaded; the last good policy");
    bob.sbatch("--hold -G3 -J before").succeeds();
    lab.wait_record(DECISIONS, |record| record["job"]["name"] == "before");
    assert!(!lab.path("log/backup/gresgate").exists());

    lab.root().run("scontrol takeover").succeeds();
    lab.wait_log("backup/slurmctld", "Running as primary");
    primary.stop();
    bob.sbatch("--hold --exclusive -J after").fails().says("may have 3 GPUs, not 4");
    lab.wait_record("log/backup/gresgate/decisions.jsonl", |record| record["job"]["name"] == "after");
    wait_until("its snapshots", || lab.path("log/backup/gresgate/statistics.json").exists());

    // A backup of this release does not hand control back: it signals a thread that blocks the signal.
    if RELEASE == "24.05" {
        return;
    }
    let _primary = start_primary();
    wait_until("the primary to be back", || lab.log("slurmctld").matches("Running as primary").count() == 2);
    bob.sbatch("--hold -G4 -J back").fails().says("may have 3 GPUs");
    lab.wait_record(DECISIONS, |record| record["job"]["name"] == "back");
    // A controller in control would now write a new status within a second.
    fs::remove_dir_all(lab.path("log/backup/gresgate")).unwrap();
    lab.write("gresgate.toml", &format!("mode = 'audit'\n{TWO_GPUS}"));
    lab.wait_log("backup/slurmctld", "in audit mode");
    crate::decisions::wait_status(&lab, "log/gresgate", |status| status.policy.audit);
    backup.stop();
    assert!(!lab.path("log/backup/gresgate").exists());
}

#[test]
fn an_ordinary_slurm_user_needs_nothing_more() {
    let lab = Lab::builder().conf("SlurmUser=bob").policy(TWO_GPUS).create();
    for directory in ["log", "state", "run"] {
        chown(lab.path(directory), Some(2002), Some(2002)).unwrap();
    }
    lab.start_controller();
    let job = lab.user("alice").sbatch("--hold --gres=gpu:1").job_id();
    lab.user("alice").sbatch("--hold -G3").fails().says("may have 2 GPUs");
    lab.user("bob").sbatch("--hold -G3").succeeds();
    lab.user("bob").run(&format!("scontrol update JobId={job} Gres=gpu:3")).succeeds();
    let record = lab.wait_record(DECISIONS, |record| record["event"] == "modify");
    assert!(
        record["sender"] == 2002 && record["privileged"] == true && record["job"]["uid"] == 2001,
        "{record}"
    );
    for file in [DECISIONS, "state/gresgate/gresgate.toml"] {
        assert_eq!(fs::metadata(lab.path(file)).unwrap().uid(), 2002);
    }
    lab.user("alice").run(&format!("cat @DIR@/{DECISIONS}")).fails().says("Permission denied");

    // A policy that it may not read is a broken one, not an absent one.
    lab.root().run("chmod 600 @DIR@/gresgate.toml").succeeds();
    lab.wait_log("slurmctld", "gresgate.toml: Permission denied");
    lab.user("alice").sbatch("--hold -G3").fails().says("may have 2 GPUs");
}

#[test]
fn a_name_service_that_hangs_delays_only_jobs_that_need_it() {
    let policy = r#"version = 1
        [[rule]]
        name = "gpus-are-for-gpu-users"
        when = 'job.gpus.min > 0 && !("gpu-users" in user.groups)'
        deny = "Ask to join gpu-users.""#;
    let lab = Lab::builder().roles(Roles { controller: true, ..Roles::NONE }).policy(policy).create();
    let mut controller = start_apart(&lab, "apart", "slurm.conf", "");
    controller.wait_until("slurmctld", || lab.root().run("scontrol ping").stdout.contains(" is UP"));
    let (alice, bob) = (lab.user("alice"), lab.user("bob"));
    alice.sbatch("--hold -G1").succeeds();

    // For slurmctld alone, the file of groups becomes a pipe that nobody writes to.
    let inside =
        |line: &str| lab.root().run(&format!("nsenter --target {} --mount --root {line}", controller.pid()));
    lab.root().run("mkfifo @DIR@/pipe").succeeds();
    inside("mount -n --bind @DIR@/pipe /etc/group").succeeds();
    alice.sbatch("--hold -G1").succeeds();
    let job = bob.sbatch("--hold -J plain").job_id();
    assert!(lab.wait_record(DECISIONS, |record| record["job"]["name"] == "plain")["owner"]["user"].is_null());
    bob.run(&format!("scontrol update JobId={job} Gres=gpu:1"))
        .fails()
        .says("Resource temporarily unavailable");
    let mut sbatch = bob.command("sbatch");
    let _retrying = Process::start(&lab, "sbatch", sbatch.args(["--hold", "-G1", "--wrap=true"]));
    lab.wait_record(DECISIONS, |record| record["event"] == "submit" && record["retry"] == true);

    inside("umount -n -l /etc/group").succeeds();
    drop(fs::File::options().read(true).write(true).open(lab.path("pipe")).unwrap());
    lab.wait_log("sbatch", "Ask to join gpu-users.");
}

/// Without `-D` slurmctld forks, at its start and from 23.11 at each reconfigure.
#[test]
fn a_detached_controller_takes_the_role_on_and_off_by_reconfigure() {
    let lab = Lab::builder().roles(Roles::NONE).policy(TWO_GPUS).create();
    let (root, bob, without) = (lab.root(), lab.user("bob"), lab.read("slurm.conf"));
    let with = format!("JobSubmitPlugins=gresgate\n{without}");
    let reconfigure = |conf: &str| {
        lab.write("slurm.conf", conf);
        root.run("scontrol reconfigure").succeeds();
    };
    let assert_judges = |name: &str| {
        bob.sbatch(&format!("--hold -G3 -J {name}")).fails().says("may have 2 GPUs");
        lab.wait_record(DECISIONS, |record| record["job"]["name"] == name);
    };
    let start = || {
        root.run("slurmctld").succeeds();
        wait_until("slurmctld", || root.run("scontrol ping").stdout.contains(" is UP"));
    };
    let stop = || {
        let process = format!("/proc/{}/task", lab.read("run/slurmctld.pid").trim());
        root.run("scontrol shutdown slurmctld").succeeds();
        wait_until("its end", || fs::read_dir(&process).map_or(true, |threads| threads.count() <= 1));
    };
    start();
    reconfigure(&with);
    assert_judges("added");
    reconfigure(&without);
    bob.sbatch("--hold -G3").succeeds();
    reconfigure(&with);
    assert_judges("again");
    stop();
    start();
    assert_judges("started");
    stop();
}
