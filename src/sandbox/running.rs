//! A sandbox's directory and its daemons.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::installation::{Installation, ROLE_FILES, program};
use super::ports::Ports;
use super::supervisor::{Launch, Supervisor, drop_slurm_variables};
use super::{Error, Result, Spec, config};
use crate::controller::{NOBODY_IS_EXEMPT, RECORDS_SECRETS};

/// Built from `loopback.c`.
const PRELOAD: &str = "plugins/loopback.so";

/// How long a daemon may take to start or stop on a very busy machine.
const PATIENCE: Duration = Duration::from_secs(75);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Daemon {
    Munge,
    Controller,
    /// The slurmd of the node of this name.
    Node(String),
}

impl fmt::Display for Daemon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Munge => f.write_str("munged"),
            Self::Controller => f.write_str("slurmctld"),
            Self::Node(name) => write!(f, "slurmd-{name}"),
        }
    }
}

pub struct Sandbox {
    supervisor: Supervisor,
    ports: Ports,
    installation: Installation,
    started: HashMap<Daemon, Pid>,
    /// The variables that are set for the daemons.
    switches: Vec<&'static str>,
}

impl Sandbox {
    /// Lays out the directory and starts munged, but neither of Slurm's daemons.
    pub fn create(spec: &Spec, installation: Installation) -> Result<Self> {
        let supervisor = Supervisor::start(&installation.command)?;
        let switches = [(NOBODY_IS_EXEMPT, spec.nobody_is_exempt), (RECORDS_SECRETS, spec.records_secrets)];
        let mut sandbox = Self {
            supervisor,
            ports: Ports::reserve()?,
            installation,
            started: HashMap::new(),
            switches: switches.into_iter().filter_map(|(name, is_on)| is_on.then_some(name)).collect(),
        };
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

    /// Starts a daemon, and waits until it answers or, for a node, has registered.
    pub fn start(&mut self, daemon: &Daemon) -> Result<()> {
        self.start_with(daemon, &[])
    }

    /// [`Self::start`], with more arguments for the daemon.
    pub fn start_with(&mut self, daemon: &Daemon, arguments: &[&str]) -> Result<()> {
        let Daemon::Node(name) = daemon else {
            self.launch(daemon, arguments)?;
            return self.await_answer(daemon);
        };
        // Slurm counts in seconds, so a start within the second of the last would look the same.
        let last = self.node_start_time(name);
        let now = || SystemTime::UNIX_EPOCH.elapsed().map(|time| time.as_secs()).ok();
        wait_until(|| now() > last);
        self.launch(daemon, arguments)?;
        self.await_ready(daemon, || self.node_start_time(name) > last)
    }

    /// Starts a daemon without waiting for it.
    pub fn launch(&mut self, daemon: &Daemon, arguments: &[&str]) -> Result<()> {
        let (name, own) = match daemon {
            Daemon::Munge => ("munged", self.munge_arguments()?),
            Daemon::Controller => ("slurmctld", vec!["-D".into()]),
            Daemon::Node(name) => {
                fs::create_dir_all(self.path("spool").join(name))?;
                ("slurmd", vec!["-D".into(), "-N".into(), name.clone()])
            }
        };
        let mut environment = self.environment();
        environment.extend(self.switches.iter().map(|&name| (name.into(), "1".into())));
        let pid = self.supervisor.launch(&Launch {
            program: program(name)?,
            arguments: own.into_iter().chain(arguments.iter().map(ToString::to_string)).collect(),
            environment,
            output: self.path(format!("log/{daemon}.out")),
        })?;
        self.started.insert(daemon.clone(), pid);
        Ok(())
    }

    /// Waits until munged or slurmctld answers.
    pub fn await_answer(&self, daemon: &Daemon) -> Result<()> {
        self.await_ready(daemon, || match daemon {
            Daemon::Munge => UnixStream::connect(self.path("run/munge")).is_ok(),
            // A client that finds the port closed sleeps for a second before it tries again.
            _ => self.ports.controller_listens() && self.scontrol(&["ping"]).contains(" is UP"),
        })
    }

    /// Signals a daemon and waits for its end.
    pub fn stop(&self, daemon: &Daemon, signal: Signal) -> Result<()> {
        if let Some(pid) = self.pid(daemon) {
            kill(pid, signal).map_err(io::Error::from)?;
        }
        if wait_until(|| self.pid(daemon).is_none()) {
            Ok(())
        } else {
            Err(self.error(daemon, "did not stop"))
        }
    }

    /// `None` unless the daemon is running.
    pub fn pid(&self, daemon: &Daemon) -> Option<Pid> {
        self.started.get(daemon).copied().filter(|&pid| self.supervisor.runs(pid))
    }

    fn await_ready(&self, daemon: &Daemon, ready: impl Fn() -> bool) -> Result<()> {
        let in_time = wait_until(|| self.pid(daemon).is_none() || ready());
        match self.pid(daemon) {
            Some(_) if in_time => Ok(()),
            Some(_) => Err(self.error(daemon, "does not answer")),
            None => Err(self.error(daemon, "did not start")),
        }
    }

    fn error(&self, daemon: &Daemon, problem: &'static str) -> Error {
        let log = fs::read(self.path(format!("log/{daemon}.out"))).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        Error::Daemon {
            daemon: daemon.to_string(),
            problem,
            log: lines[lines.len().saturating_sub(8)..].join("\n"),
        }
    }

    fn munge_arguments(&self) -> io::Result<Vec<String>> {
        let mut key =
            File::options().write(true).create_new(true).mode(0o600).open(self.path("run/munge.key"))?;
        io::copy(&mut File::open("/dev/urandom")?.take(128), &mut key)?;
        let files = [("socket", ""), ("key-file", ".key"), ("pid-file", ".pid"), ("seed-file", ".seed")];
        let files = files.map(|(option, end)| format!("--{option}={}/run/munge{end}", self.dir().display()));
        // munged wants a socket that all can reach unless forced, and would list every group of the site.
        let options = ["--foreground", "--force", "--group-update-time=-1"];
        Ok(options.map(String::from).into_iter().chain(files).collect())
    }

    /// When the node's slurmd started, once it has registered.
    fn node_start_time(&self, name: &str) -> Option<u64> {
        let node = self.scontrol(&["show", "node", name]);
        node.split_whitespace().find_map(|word| word.strip_prefix("SlurmdStartTime="))?.parse().ok()
    }

    fn scontrol(&self, arguments: &[&str]) -> String {
        let output = self.command("scontrol").args(arguments).env("SLURM_TIME_FORMAT", "%s").output();
        output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
    }
}

/// Whether `condition` came true in time.
pub fn wait_until(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(250)));
    }
    true
}
