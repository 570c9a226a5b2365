//! The process that owns a sandbox's directory and daemons.
//!
//! It starts programs on request, one JSON line each. Its standard input closes when the sandbox's
//! owner ends, even by SIGKILL; it then kills all that it started and removes the directory.

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::Pid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tempfile::TempDir;

use super::processes;

/// The hidden subcommand that calls [`serve`].
pub const SUBCOMMAND: &str = "sandbox-supervisor";

/// A socket's path has room for 107 bytes, and slurmstepd's lie well below the directory.
const MAX_PARENT_BYTES: usize = 40;

#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, PathBuf)>,
    pub output: PathBuf,
}

/// The owner's end.
pub(super) struct Supervisor {
    process: Child,
    answers: BufReader<ChildStdout>,
    dir: PathBuf,
}

impl Supervisor {
    pub fn start(gresgate: &Path) -> io::Result<Self> {
        let mut command = Command::new(gresgate);
        drop_slurm_variables(&mut command);
        // In a group of its own, it outlives a signal to the owner's whole group, such as Ctrl-C.
        command.arg(SUBCOMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut process = command.spawn()?;
        let answers = BufReader::new(process.stdout.take().ok_or(io::ErrorKind::NotConnected)?);
        let mut supervisor = Self { process, answers, dir: PathBuf::new() };
        supervisor.dir = supervisor.answer()?;
        Ok(supervisor)
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn launch(&mut self, launch: &Launch) -> io::Result<Pid> {
        let requests = self.process.stdin.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        writeln!(requests, "{}", serde_json::to_string(launch)?)?;
        self.answer().map(Pid::from_raw)
    }

    /// Whether `pid` is still the process that the supervisor started.
    pub fn runs(&self, pid: Pid) -> bool {
        processes::parent(pid) == Some(Pid::from_raw(self.process.id().cast_signed()))
    }

    fn answer<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        if self.answers.read_line(&mut line)? == 0 {
            return Err(io::Error::other("its supervisor has ended"));
        }
        serde_json::from_str::<Result<T, String>>(&line)?.map_err(io::Error::other)
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // Closes the supervisor's input first, which is its sign to clean up.
        let _ = self.process.wait();
    }
}

/// The supervisor's end.
pub fn serve() -> io::Result<()> {
    processes::adopt_orphans()?;
    let stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stopped))?;
    }
    let directory = match make_directory() {
        Ok(directory) => directory,
        Err(error) => return reply::<()>(Err(error)),
    };
    let served = reply(Ok(directory.path())).and_then(|()| launch_on_request(directory.path(), &stopped));
    processes::end_descendants();
    directory.close().and(served)
}

fn make_directory() -> io::Result<TempDir> {
    let parents = [env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()];
    let mut builder = tempfile::Builder::new();
    builder.prefix("gresgate-").permissions(Permissions::from_mode(0o700));
    let directory =
        parents.iter().filter(|parent| suits(parent)).find_map(|parent| builder.tempdir_in(parent).ok());
    directory.ok_or_else(|| {
        io::Error::other(
            "it has no directory; set TMPDIR to a short path where you may write and run programs",
        )
    })
}

/// Whether slurm.conf can name files under `parent`, and libraries there can be loaded.
fn suits(parent: &Path) -> bool {
    let bytes = parent.as_os_str().as_encoded_bytes();
    parent.is_absolute()
        && bytes.len() <= MAX_PARENT_BYTES
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(byte))
        && statvfs(parent).is_ok_and(|system| !system.flags().contains(FsFlags::ST_NOEXEC))
}

fn launch_on_request(directory: &Path, stopped: &AtomicBool) -> io::Result<()> {
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    while !stopped.load(Ordering::Relaxed) {
        match requests.recv_timeout(Duration::from_millis(50)) {
            Ok(line) => reply(launch(&serde_json::from_str(&line)?, directory))?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        processes::reap();
    }
    Ok(())
}

fn launch(launch: &Launch, directory: &Path) -> io::Result<u32> {
    let output = File::options().create(true).append(true).open(&launch.output)?;
    let mut command = Command::new(&launch.program);
    command.args(&launch.arguments).envs(launch.environment.iter().cloned()).current_dir(directory);
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(0);
    Ok(command.spawn()?.id())
}

fn reply<T: Serialize>(answer: io::Result<T>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(&answer.map_err(|error| error.to_string()))?)
}

/// Variables with these prefixes would steer Slurm's programs to another cluster or another job.
const SLURM_VARIABLES: [&str; 9] =
    ["SLURM", "SBATCH_", "SRUN_", "SALLOC_", "SQUEUE_", "SINFO_", "SCONTROL_", "SCANCEL_", "NOTIFY_SOCKET"];

pub(super) fn drop_slurm_variables(command: &mut Command) {
    for (name, _) in env::vars_os() {
        if SLURM_VARIABLES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
}
