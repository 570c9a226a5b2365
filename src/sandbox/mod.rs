//! A throwaway real Slurm on loopback, with the plugin loaded and stand-in GPUs.
//!
//! A sandbox needs no root and shares nothing with a cluster on the same machine: it has its own
//! directory, ports, munged and key. Its daemons belong to a [`supervisor`] process, which ends them and
//! removes the directory however the sandbox's owner ends.

pub mod capture;
mod config;
mod daemons;
mod installation;
mod ports;
pub mod processes;
mod site;
pub mod supervisor;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use nix::unistd::Pid;

pub use config::{Roles, Spec};
pub use daemons::{Daemon, wait_until};
pub use installation::{Installation, installed_release, plugin_dir, program};
use ports::Ports;
use supervisor::Supervisor;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is not installed\nhelp: install {1}")]
    NotInstalled(&'static str, &'static str),
    #[error(
        "this gresgate is built for Slurm {release}, but the slurmctld here is {0}\n\
         help: build it against the headers of the Slurm that is installed",
        release = crate::slurm::RELEASE
    )]
    OtherRelease(String),
    #[error("the sandbox cannot use the node list {0}: {1}")]
    NodeList(String, crate::hostlist::Error),
    #[error("the sandbox's {daemon} {fault}; its log ends:\n{log}")]
    Daemon { daemon: Daemon, fault: &'static str, log: String },
    #[error("the sandbox's controller records nothing; sbatch says: {0}")]
    Silent(String),
    #[error("the sandbox failed: {0}")]
    Io(#[from] io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Variables with these prefixes would steer Slurm's programs to another cluster or another job.
const SLURM_VARIABLES: [&str; 9] =
    ["SLURM", "SBATCH_", "SRUN_", "SALLOC_", "SQUEUE_", "SINFO_", "SCONTROL_", "SCANCEL_", "NOTIFY_SOCKET"];

/// The names under which Slurm loads the library.
const ROLE_FILES: [&str; 3] = ["job_submit_gresgate.so", "cli_filter_gresgate.so", "spank_gresgate.so"];

/// Built from `loopback.c`.
const PRELOAD: &str = "plugins/loopback.so";

pub struct Sandbox {
    supervisor: Supervisor,
    ports: Ports,
    installation: Installation,
    started: HashMap<Daemon, Pid>,
}

impl Sandbox {
    /// Lays out the directory and starts munged, but neither of Slurm's daemons.
    pub fn create(spec: &Spec, installation: Installation) -> Result<Self> {
        let supervisor = Supervisor::start(&installation.command)?;
        let mut sandbox =
            Self { supervisor, ports: Ports::reserve()?, installation, started: HashMap::new() };
        sandbox.lay_out(spec)?;
        sandbox.start(&Daemon::Munge)?;
        Ok(sandbox)
    }

    pub fn dir(&self) -> &Path {
        self.supervisor.dir()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir().join(name)
    }

    /// Writes a file, with `@DIR@` in it replaced by the sandbox's directory.
    pub fn write(&self, name: &str, text: &str) -> io::Result<()> {
        self.write_bytes(name, text.replace("@DIR@", &self.dir().to_string_lossy()).as_bytes())
    }

    /// Replaces a file in one step, so that a daemon never reads half of it.
    pub fn write_bytes(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let draft = self.prepare(&format!("{name}.new"))?;
        fs::write(&draft, bytes)?;
        fs::rename(draft, self.path(name))
    }

    /// `program`, set to talk to this sandbox and to no other Slurm.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        drop_slurm_variables(&mut command);
        command.envs(self.environment());
        command
    }

    fn environment(&self) -> Vec<(String, PathBuf)> {
        vec![("SLURM_CONF".into(), self.path("slurm.conf")), ("LD_PRELOAD".into(), self.path(PRELOAD))]
    }

    fn lay_out(&mut self, spec: &Spec) -> Result<()> {
        for directory in ["log", "plugins", "run", "spool", "state"] {
            fs::create_dir(self.path(directory))?;
        }
        self.link_plugin(spec.shared)?;
        self.write_bytes(PRELOAD, include_bytes!(concat!(env!("OUT_DIR"), "/loopback.so")))?;
        // Only root may make a device file, and Slurm follows a link to one.
        for device in &spec.devices {
            symlink("/dev/null", self.prepare(device)?)?;
        }
        for (name, text) in config::files(spec, &mut self.ports, &self.installation.plugin_dir)? {
            self.write(&name, &text)?;
        }
        if spec.shared {
            fs::set_permissions(self.dir(), fs::Permissions::from_mode(0o755))?;
        }
        Ok(())
    }

    fn link_plugin(&self, shared: bool) -> io::Result<()> {
        let library = self.path("plugins/libgresgate.so");
        if shared {
            // Other users may be unable to reach the original.
            fs::copy(&self.installation.library, &library)?;
        } else {
            symlink(&self.installation.library, &library)?;
        }
        ROLE_FILES.iter().try_for_each(|name| symlink(&library, self.path("plugins").join(name)))
    }

    /// The path of `name`, once the directories above it exist.
    fn prepare(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.path(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(path)
    }
}

fn drop_slurm_variables(command: &mut Command) {
    for (name, _) in env::vars_os() {
        if SLURM_VARIABLES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
}
