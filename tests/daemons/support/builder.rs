//! Describes a test's cluster. In every text, `@DIR@` stands for its directory.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use gresgate::sandbox::{Installation, Roles, Sandbox, Spec};
use nix::unistd::{Uid, User};

use super::Lab;

/// Unless told otherwise: n1 and n2 with `gpu:a100:2,gpu:h100:2` on `dev/nvidia[0-3]`, the partition
/// `gpu`, all four roles, no policy, and no slurmd.
pub struct Builder {
    spec: Spec,
    slurmd: Vec<String>,
    plugins: Vec<(String, PathBuf)>,
}

impl Builder {
    pub(super) fn new() -> Self {
        Self { spec: Spec { shared: true, ..Spec::default() }, slurmd: Vec::new(), plugins: Vec::new() }
    }

    /// `NodeName` and `PartitionName` lines, without addresses or ports. They go to `nodes.conf`.
    pub fn nodes(mut self, lines: &str) -> Self {
        self.spec.nodes = lines.into();
        self
    }

    /// More lines for slurm.conf. Each replaces the sandbox's own line of that key.
    pub fn conf(mut self, lines: &str) -> Self {
        self.spec.settings += &format!("{lines}\n");
        self
    }

    /// A file beside slurm.conf, such as `gres.conf`, `fake_gpus.conf` or `job_submit.lua`.
    pub fn file(mut self, name: &str, text: &str) -> Self {
        self.spec.files.insert(name.into(), text.into());
        self
    }

    pub fn policy(self, text: &str) -> Self {
        self.file("gresgate.toml", text)
    }

    /// Another stand-in device file, such as `dev/nvidia4`.
    pub fn device(mut self, name: &str) -> Self {
        self.spec.devices.push(name.into());
        self
    }

    /// The arguments of the plugstack line, in place of `log_dir=@DIR@/log`.
    pub fn plugstack(mut self, arguments: &str) -> Self {
        self.spec.node_arguments = arguments.into();
        self
    }

    pub fn roles(mut self, roles: Roles) -> Self {
        self.spec.roles = roles;
        self
    }

    /// The nodes whose slurmd [`Self::start`] starts.
    pub fn slurmd(mut self, nodes: &[&str]) -> Self {
        self.slurmd = nodes.iter().map(ToString::to_string).collect();
        self
    }

    /// For a large cluster of nodes with `State=CLOUD`. slurmctld would call nodes in any other state, and
    /// run out of threads as none answers.
    pub fn with_cloud_nodes(self) -> Self {
        let shown = if super::RELEASE < "23.02" { "PrivateData=cloud" } else { "" };
        self.conf(shown)
    }

    /// Copies another plugin into `plugins/`, under a name such as `job_submit_tick.so`.
    pub fn plugin(mut self, name: &str, library: &Path) -> Self {
        self.plugins.push((name.into(), library.into()));
        self
    }

    /// Lays the cluster out, but starts neither slurmctld nor slurmd.
    pub fn create(&self) -> Lab {
        let in_lab = Uid::effective().is_root() && User::from_name("alice").unwrap().is_some();
        assert!(in_lab, "these tests must run through scripts/lab, as `cargo test` arranges");
        let sandbox = Installation::around(Path::new(env!("CARGO_BIN_EXE_gresgate")))
            .and_then(|installation| Sandbox::create(&self.spec, installation))
            .unwrap_or_else(|error| panic!("{error}"));
        for (name, library) in &self.plugins {
            fs::copy(library, sandbox.path("plugins").join(name)).unwrap();
        }
        fs::create_dir(sandbox.path("work")).unwrap();
        fs::set_permissions(sandbox.path("work"), fs::Permissions::from_mode(0o1777)).unwrap();
        Lab::new(sandbox)
    }

    pub fn start(&self) -> Lab {
        let lab = self.create();
        lab.start_controller();
        self.slurmd.iter().for_each(|node| lab.start_node(node));
        lab
    }
}
