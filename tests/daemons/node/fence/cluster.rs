//! Clusters whose nodes have `gpu:a100:2,gpu:h100:2`, and what the tests ask of them.

use std::fs;
use std::os::unix::fs::symlink;

use crate::node::fake;
use crate::support::{Builder, Lab, RELEASE, wait_until};

pub const DETECTION_ALONE: &str = "# no File= lines\n";

pub fn without(absent: usize) -> Builder {
    Lab::builder()
        .file("fake_gpus.conf", &fake(&[1 - absent, 2, 3]))
        .plugstack("log_dir=@DIR@/log publish=extra")
}

/// The gres.conf that Slurm 23.02 needs.
pub fn line_per_gpu() -> String {
    let line = |(minor, kind)| format!("Name=gpu Type={kind} File=@DIR@/dev/nvidia{minor}\n");
    (0..).zip(["a100", "a100", "h100", "h100"]).map(line).collect()
}

pub fn healthy() -> Builder {
    without(0).file("fake_gpus.conf", &fake(&[0, 1, 2, 3]))
}

/// Starts n1, and an n2 that shares every file but has all its GPUs.
pub fn start(builder: Builder) -> Lab {
    let lab = builder.file("n2/fake_gpus.conf", &fake(&[0, 1, 2, 3])).slurmd(&["n1"]).start();
    for name in ["slurm.conf", "gres.conf", "cgroup.conf"] {
        symlink(lab.path(name), lab.path("n2").join(name)).unwrap();
    }
    lab.start_node_with("n2", &["-f", lab.path("n2/slurm.conf").to_str().unwrap()]);
    lab
}

/// Carries a change out, with the restarts that older releases ask for.
#[track_caller]
pub fn apply(lab: &Lab, arguments: &str) {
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
    ran.says("is in service");
}

pub fn files(lab: &Lab) -> [String; 3] {
    ["slurm.conf", "nodes.conf", "gres.conf"].map(|name| lab.read(name))
}

/// Lays out an n1 that is another machine with its own files, of which only `extra` tells.
pub fn distant(builder: Builder) -> Lab {
    let lab = builder.conf("CommunicationParameters=NoCtldInAddrAny").create();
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
    lab
}

/// Gives that n1 the controller's nodes and gres.conf.
pub fn share_files(lab: &Lab) {
    for name in ["nodes.conf", "gres.conf"] {
        fs::remove_file(lab.path("n1").join(name)).unwrap();
        symlink(lab.path(name), lab.path("n1").join(name)).unwrap();
    }
}

/// Empty for a node in service.
pub fn reason(lab: &Lab, node: &str) -> String {
    let listed = lab.root().run(&format!("sinfo -h -n {node} -o %E")).succeeds();
    listed.stdout.trim().trim_start_matches("none").into()
}

pub fn set_state(lab: &Lab, node: &str, state: &str) {
    lab.root().run(&format!("scontrol update NodeName={node} State={state}")).succeeds();
}

/// A job that runs until it is ended.
pub struct Held<'a>(&'a Lab, pub u32);

impl<'a> Held<'a> {
    pub fn submit(lab: &'a Lab, request: &str) -> Self {
        let script = "touch began-$SLURM_JOB_ID; until [ -e end-$SLURM_JOB_ID ]; do sleep 0.1; done";
        Self(lab, lab.user("alice").sbatch(&format!("{request} --wrap='{script}'")).job_id())
    }

    pub fn start(lab: &'a Lab, request: &str) -> Self {
        let job = Self::submit(lab, request);
        job.await_start();
        job
    }

    pub fn await_start(&self) {
        wait_until("the job to begin", || self.0.path(format!("work/began-{}", self.1)).exists());
    }

    /// Lets the job end, and checks that Slurm never killed it.
    #[track_caller]
    pub fn end(self) {
        let Self(lab, job) = self;
        let field = |name| lab.job_field(job, name).unwrap();
        assert_eq!([field("JobState"), field("Restarts")], ["RUNNING", "0"]);
        lab.write(&format!("work/end-{job}"), "");
        lab.wait_job(job, "COMPLETED");
        assert_eq!(field("Restarts"), "0");
    }
}

pub fn draining(builder: Builder) -> Builder {
    builder.plugstack("log_dir=@DIR@/log publish=extra on_mismatch=drain on_unhealthy=drain")
}

pub fn await_drain(lab: &Lab, node: &str) {
    wait_until("gresgate to drain the node", || reason(lab, node).starts_with("gresgate: "));
}
