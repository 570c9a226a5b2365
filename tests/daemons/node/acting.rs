//! `on_mismatch=drain` and `publish=extra`.

use std::fs;

use super::{fake, grant, is_drained, show_node};
use crate::support::{GRANTS, Lab, wait_until};

#[test]
fn a_job_on_a_missing_gpu_goes_back_to_the_queue_unheld() {
    // Slurm runs the prolog at allocation, or else as the job's first step starts.
    for flags in ["PrologFlags=Alloc", "PrologFlags=NoHold", "PrologFlags=Serial"] {
        let lab = Lab::builder()
            .conf(flags)
            .plugstack("log_dir=@DIR@/log on_mismatch=drain")
            .slurmd(&["n1"])
            .start();
        fs::remove_file(lab.path("dev/nvidia1")).unwrap();
        let job = lab.user("alice").sbatch("-w n1 --gres=gpu:a100:2 --wrap='touch ran'").job_id();
        lab.wait_record(GRANTS, |record| record["job_id"] == job && record["phase"] == "stopped");
        lab.wait_log("slurmd-n1", "prolog failed");
        lab.wait_job(job, "PENDING");
        assert_eq!(lab.job_field(job, "Restarts").unwrap(), "1", "{flags}");
        assert_ne!(lab.job_field(job, "Priority").unwrap(), "0", "{flags}");
        assert!(
            show_node(&lab, "n1")
                .contains(&format!("Reason=gresgate: a100 {} is missing", lab.path("dev/nvidia1").display()))
        );
        assert!(!lab.path("work/ran").exists(), "{flags}");
    }
}

#[test]
fn after_a_resume_only_the_missing_gpu_stops_a_job() {
    let lab = Lab::builder()
        .file("fake_gpus.conf", &fake(&[1, 2, 3]))
        .plugstack("log_dir=@DIR@/log on_mismatch=drain")
        .slurmd(&["n1"])
        .start();
    wait_until("the drain", || is_drained(&lab, "n1"));
    lab.root().run("scontrol update NodeName=n1 State=RESUME").succeeds();
    assert_eq!(grant(&lab, "n1", "--gres=gpu:h100:2")["verdict"], "ok");
    assert!(!is_drained(&lab, "n1"));
    lab.user("alice").run("srun -w n1 --exclusive touch ran").fails();
    lab.wait_log("slurmd-n1", "gresgate: cancelled job 2");
    assert!(!lab.log("slurmd-n1").contains("StepId=2.0"));
    assert!(is_drained(&lab, "n1") && !lab.path("work/ran").exists());

    lab.root().run("scontrol update NodeName=n1 State=DRAIN Reason=fans").succeeds();
    lab.stop_node("n1");
    lab.start_node("n1");
    lab.wait_log("slurmd-n1", "n1 is drained already: fans");
}

#[test]
fn the_inventory_is_published_beside_the_sites_own_text() {
    let lab = Lab::builder()
        .file("fake_gpus.conf", &fake(&[0, 1, 2, 3]))
        .plugstack("log_dir=@DIR@/log publish=extra")
        .start();
    lab.root().run(r#"scontrol update NodeName=n1 'Extra={"z":1.50,"a":2}'"#).succeeds();
    lab.root().run("scontrol update NodeName=n2 Extra=rack7").succeeds();
    ["n1", "n2"].iter().for_each(|node| lab.start_node(node));
    wait_until("the inventory", || {
        show_node(&lab, "n1").contains(r#"Extra={"z":1.50,"a":2,"gresgate":{"v":1,"#)
    });
    lab.wait_log("slurmctld", "detected a100:2,h100:2: ok");
    lab.wait_log("slurmd-n2", "not published");
    assert_eq!(lab.node_field("n2", "Extra").unwrap(), "rack7");

    lab.write("fake_gpus.conf", &fake(&[1, 2, 3]));
    grant(&lab, "n1", "--gres=gpu:h100:1");
    lab.wait_log("slurmctld", "detected a100:1,h100:2: missing");
    // A user can read neither the log nor the spool directory, and has only `extra` to go by.
    lab.user("bob").gresgate("nodes n1").exits(1).says("(GPU-0) is missing");
    assert!(!is_drained(&lab, "n1"));
}

#[test]
fn slurmd_starts_while_the_controller_is_down_and_tells_it_later() {
    let arguments = "log_dir=@DIR@/log on_mismatch=drain publish=extra";
    let lab = Lab::builder().file("fake_gpus.conf", &fake(&[1, 2, 3])).plugstack(arguments).create();
    lab.launch_node("n1");
    lab.wait_log("slurmd-n1", "will keep trying");
    assert!(lab.log("slurmd-n1").split("will keep trying").next().unwrap().contains("slurmd started on"));
    lab.start_controller();
    wait_until("the inventory", || show_node(&lab, "n1").contains("\"gresgate\""));
    assert!(is_drained(&lab, "n1"));
}
