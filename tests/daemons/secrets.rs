//! Rules that read a job's script, arguments and environment, none of which may be kept.

use crate::support::{DECISIONS, Lab, wait_until};

const POLICY: &str = r#"version = 1

[[rule]]
name = "variables"
set.environment.SITE = "for {user.name}"
default.environment = { THREADS = 1, KEPT = "new" }
remove.environment = "DROPPED"

[[rule]]
name = "no-miners"
when = 'job.script.contains("xmrig") || "--mine" in job.argv || has(job.environment.POOL)'
deny = "not with {job.script.trim().split(' ')[1]} {job.argv} {job.environment.get('POOL', '')}"
"#;

#[test]
fn a_rule_sees_them_and_no_record_or_log_does() {
    let lab = Lab::builder().policy(POLICY).slurmd(&["n1"]).start();
    let alice = lab.user("alice");
    lab.write("work/bad.sh", "#!/bin/sh\nxmrig hunter2\n");
    lab.write(
        "work/job.sh",
        "#!/bin/sh\necho \"$SITE/$THREADS/$KEPT/$DROPPED\" > out.new; mv out.new out # hunter2\n",
    );
    alice.run("sbatch bad.sh").fails().says("not with hunter2");
    alice.run("sbatch job.sh --mine hunter2").fails().says("--mine,hunter2");
    alice.run("env POOL=hunter2 sbatch job.sh").fails().says("no-miners");
    let job =
        alice.run("env KEPT=old DROPPED=hunter2 sbatch --parsable --hold -w n1 job.sh hunter2").job_id();
    alice.run(&format!("scontrol update job={job} Nice=5")).succeeds();
    alice.run(&format!("scontrol release {job}")).succeeds();
    wait_until("the job's output", || lab.path("work/out").exists());
    assert_eq!(lab.read("work/out"), "for alice/1/old/\n");

    lab.wait_record(DECISIONS, |record| record["event"] == "modify");
    assert!(!lab.read(DECISIONS).contains("hunter2") && !lab.log("slurmctld").contains("hunter2"));
    let replay = format!("replay --policy {}", lab.path("gresgate.toml").display());
    lab.root().gresgate(&replay).says("cannot be decided without a script");
}
