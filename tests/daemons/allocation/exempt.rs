//! A job that root or SlurmUser sent or changed is never held, and no user can pass for them.

use super::site::*;
use crate::support::{ALLOCATIONS, wait_until};

#[test]
fn what_root_sent_or_changed_runs_even_after_a_restart_and_a_requeue() {
    let lab = builder(BOTH).policy(ONE_GPU).start();
    let (root, bob) = (lab.root(), lab.user("bob"));
    let own = submit(&lab, "root", "--hold --gres=gpu:2");
    let sent = submit(&lab, "root", "--hold --uid=bob --gid=bob --gres=gpu:2");
    let changed = submit(&lab, "bob", "--hold --gres=gpu:1");
    let array = submit(&lab, "bob", "--hold --gres=gpu:1 -a 1-4");
    for update in [
        format!("{changed} AdminComment=first"),
        format!("{changed} Gres=gpu:2"),
        format!("{changed} AdminComment=second"),
        format!("{array}_1 AdminComment=one"),
        format!("{array}_2 AdminComment=two"),
        format!("{array} TimeLimit=9"),
        format!("{array}_[3-4] Gres=gpu:2"),
    ] {
        root.run(&format!("scontrol update JobId={update}")).succeeds();
    }
    assert!(shown(&lab, changed).contains("AdminComment=gresgate: exempt; second"));
    let tasks = shown(&lab, array);
    assert_eq!(["exempt; one", "exempt; two"].map(|text| tasks.matches(text).count()), [1, 1], "{tasks}");
    assert!(!shown(&lab, own).contains("AdminComment"));

    lab.stop_controller();
    lab.start_controller();
    root.run(&format!("scontrol release {own},{sent},{changed},{array}")).succeeds();
    for job in own..=array + 3 {
        assert!(!is_held(&lab, job), "{job}");
        assert_eq!(record(&lab, "start", job)["privileged"], true);
    }
    lab.wait_job(changed, "COMPLETED");
    bob.run(&format!("scontrol requeue {changed}")).succeeds();
    bob.run(&format!("scontrol update JobId={changed} StartTime=now")).succeeds();
    let again = lab.wait_record(ALLOCATIONS, |record| record["restarts"] == 1);
    assert!(again["privileged"] == true && again["held"].is_null(), "{again}");
}

#[test]
fn a_user_cannot_write_the_mark() {
    let lua = "function slurm_job_submit(job) job.admin_comment = job.comment return slurm.SUCCESS end\n\
               function slurm_job_modify() return slurm.SUCCESS end";
    let lab = builder(BOTH).conf("JobSubmitPlugins=lua,gresgate").file("job_submit.lua", lua).start();
    let job = submit(&lab, "bob", "--hold --gres=gpu:2 --comment='gresgate: exempt' -J 'gresgate: exempt'");
    let forge = format!("scontrol update JobId={job} AdminComment='gresgate: exempt'");
    lab.user("bob").run(&forge).fails();
    put_in_force(&lab, ONE_GPU);
    lab.user("bob").run(&format!("scontrol release {job}")).succeeds();
    assert!(is_held(&lab, job));

    lab.root().run(&forge).succeeds();
    lab.root().run(&format!("scontrol release {job}")).succeeds();
    wait_until("the job to run", || has_run(&lab, job));
}
