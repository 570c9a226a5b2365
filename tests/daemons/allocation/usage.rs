//! `gresgate usage` agrees with Slurm's accounting.

use std::collections::BTreeMap;

use super::site::*;
use crate::support::{Accounting, Lab, wait_until};

/// GPU-seconds by user and type.
type Seconds = BTreeMap<(String, String), u64>;

fn by_sacct(lab: &Lab) -> Seconds {
    let rows = lab.root().run("sacct -aXDnP -S 2020-01-01 -o User,ElapsedRaw,AllocTRES").succeeds().stdout;
    let mut sums = Seconds::new();
    for row in rows.lines().map(|line| Vec::from_iter(line.split('|'))) {
        for (kind, count) in
            row[2].split(',').filter_map(|item| item.strip_prefix("gres/gpu:")?.split_once('='))
        {
            *sums.entry((row[0].into(), kind.into())).or_default() +=
                row[1].parse::<u64>().unwrap() * count.parse::<u64>().unwrap();
        }
    }
    sums
}

fn by_gresgate(lab: &Lab) -> Seconds {
    let rows = lab.root().gresgate("usage --json").succeeds().json();
    let of_row = |row: &serde_json::Value| {
        let user = row["name"].as_str().unwrap().to_owned();
        let types = row["by_type"].as_object().unwrap().clone().into_iter();
        types.map(move |(kind, hours)| {
            ((user.clone(), kind), (hours.as_f64().unwrap() * 3600.0).round() as u64)
        })
    };
    rows.as_array().unwrap().iter().flat_map(of_row).collect()
}

#[test]
fn the_totals_are_those_of_sacct_to_the_second() {
    let mut accounting = Accounting::new();
    let tres = "AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:h100";
    let lab = builder(ALONE).conf(&accounting.conf("@DIR@")).conf(tres).create();
    accounting.start(&lab);
    for change in ["add cluster sandbox", "add account lab", "add user alice,bob account=lab"] {
        lab.root().run(&format!("sacctmgr -i {change}")).succeeds();
    }
    lab.start_controller();
    ["n1", "n2"].into_iter().for_each(|node| lab.start_node(node));
    let sleep = |user, options: &str, seconds: u32| {
        lab.user(user).sbatch(&format!("{options} --wrap='sleep {seconds}'")).job_id()
    };
    let admin = |line: String| drop(lab.root().run(&line).succeeds());
    let has_run_for = |job, time: &str| {
        wait_until("the job to run on", || lab.job_field(job, "RunTime").is_some_and(|ran| *ran >= *time))
    };

    let (suspended, requeued) =
        (sleep("alice", "-w n1 --gres=gpu:a100:2", 600), sleep("bob", "-N2 --gres=gpu:h100:1", 600));
    let array = sleep("alice", "-a 1-3 -w n2 --gres=gpu:a100:1", 2);
    has_run_for(suspended, "00:00:02");
    admin(format!("scontrol suspend {suspended}"));
    has_run_for(requeued, "00:00:06");
    admin(format!("scontrol resume {suspended}"));
    admin(format!("scontrol requeuehold {requeued}"));
    lab.wait_job(array, "COMPLETED");
    assert!(lab.root().gresgate("usage").stderr.contains("still running"));
    admin(format!("scancel {suspended} {requeued}"));
    wait_until("an empty queue", || lab.root().run("squeue -h").stdout.is_empty());
    let hog = sleep("bob", "-w n1 -c16 --gres=gpu:a100:1", 3);
    record(&lab, "end", hog);

    wait_until("slurmdbd to have every end", || {
        !lab.root().run("sacct -aXn -S 2020-01-01 -o State").stdout.contains("RUNNING")
            && by_sacct(&lab).len() == 3
    });
    assert_eq!(by_gresgate(&lab), by_sacct(&lab));
    let rows = lab.root().gresgate("usage --json").json();
    let bob = rows.as_array().unwrap().iter().find(|row| row["name"] == "bob").unwrap();
    let ratio = bob["stranded_gpu_hours"].as_f64().unwrap() / bob["by_type"]["a100"].as_f64().unwrap();
    assert!((ratio - 3.0).abs() < 0.01, "{bob}");
    lab.user("bob").gresgate("usage").exits(1).says("root and SlurmUser");
}
