//! Requests that come by other ways than sbatch.

use serde_json::{Value, json};

use crate::decisions::TWO_GPUS;
use crate::support::{DECISIONS, Lab, Process, RELEASE, Ran};

/// The newest version of the release's REST API.
fn api() -> String {
    let releases = ["22.05", "23.02", "23.11", "24.05", "24.11", "25.05", "25.11", "26.05"];
    format!("v0.0.{}", 38 + releases.iter().position(|&release| release == RELEASE).unwrap())
}

fn rest_job(nodes: u32, gpus: u32) -> Value {
    let mut job = json!({"name": "rest", "hold": true, "tasks": 1, "current_working_directory": "/"});
    if RELEASE < "23.02" {
        (job["environment"], job["nodes"]) = (json!({"PATH": "/bin"}), json!(nodes));
        job["gres"] = json!(format!("gpu:{gpus}"));
    } else {
        (job["environment"], job["minimum_nodes"]) = (json!(["PATH=/bin"]), json!(nodes));
        job["tres_per_node"] = json!(format!("gres{}gpu:{gpus}", if RELEASE < "23.11" { ':' } else { '/' }));
    }
    json!({"script": "#!/bin/sh\ntrue", "job": job})
}

#[test]
fn slurmrestd_is_no_way_round() {
    let lab = Lab::builder().policy(TWO_GPUS).start();
    let (bob, api, socket) = (lab.user("bob"), api(), lab.path("work/rest"));
    let mut command = bob.command("slurmrestd");
    command.args(["-a", "rest_auth/local", "-s", if RELEASE < "23.11" { &api } else { "slurmctld" }]);
    // In a container it may be unable to leave its namespaces.
    command.env("SLURMRESTD_SECURITY", "disable_unshare_sysv,disable_unshare_files");
    let mut rest = Process::start(&lab, "slurmrestd", command.arg(format!("unix:{}", socket.display())));
    rest.wait_until("its socket", || std::os::unix::net::UnixStream::connect(&socket).is_ok());
    let submit = |job: Value| {
        let mut curl = bob.command("curl");
        curl.args([
            "--silent",
            "--noproxy",
            "*",
            "--header",
            "Content-Type: application/json",
            "--unix-socket",
        ]);
        curl.arg(&socket).args([
            "--data",
            &job.to_string(),
            &format!("http://localhost/slurm/{api}/job/submit"),
        ]);
        Ran::of(&mut curl).succeeds().json()
    };

    let accepted = submit(rest_job(1, 2));
    assert_eq!(accepted["job_id"], 1, "{accepted}");
    submit(rest_job(1, 3));
    lab.wait_record(DECISIONS, |record| record["rules"] == json!(["two-gpus"]));
    if RELEASE >= "23.02" {
        // Before, slurmrestd shrinks the request as sbatch does.
        submit(rest_job(2, 1));
        lab.wait_record(DECISIONS, |record| record["rules"] == json!(["nodes-over-tasks"]));
    }
    assert_eq!(bob.run("squeue --noheader --format=%i").stdout, "1\n");
}

/// Debian packages no scrontab with the older releases.
#[cfg(slurm_since = "24.11")]
#[test]
fn scrontab_is_no_way_round() {
    use crate::support::Roles;

    let roles = Roles { controller: true, ..Roles::NONE };
    let lab = Lab::builder().roles(roles).conf("ScronParameters=enable").policy(TWO_GPUS).start();
    let install = |options: &str| {
        lab.write("crontab", &format!("#SCRON --job-name=cron {options}\n0 0 1 1 * true\n"));
        lab.user("bob").run("scrontab @DIR@/crontab")
    };
    let queue = || lab.root().run("squeue --noheader --format=%j").stdout;
    install("--gres=gpu:3").says("Invalid generic resource");
    lab.wait_record(DECISIONS, |record| record["rules"] == json!(["two-gpus"]));
    assert_eq!(queue(), "");
    install("--gres=gpu:2").succeeds();
    assert_eq!(lab.wait_record(DECISIONS, |record| record["outcome"] == "accept")["job"]["gpus"]["min"], 2);
    assert_eq!(queue(), "cron\n");
}
