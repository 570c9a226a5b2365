//! Tells whether the slurmctld that wrote a snapshot is still there, without asking it.

use std::fmt::Display;
use std::fs;

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::{Pid, gethostname};
use serde::{Deserialize, Serialize};

/// Enough to find a process again, and to tell it from a later one with the same id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub host: String,
    pub pid: u32,
    boot_id: String,
    pid_namespace: String,
    start_ticks: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessState {
    Present,
    /// By a signal or a debugger.
    Stopped,
    Gone,
    /// On another host or in another container.
    OutOfSight,
}

impl Process {
    pub fn this() -> Self {
        let pid = std::process::id();
        Self {
            host: gethostname().unwrap_or_default().to_string_lossy().into_owned(),
            pid,
            boot_id: fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into(),
            pid_namespace: fs::read_link("/proc/self/ns/pid").unwrap_or_default().display().to_string(),
            start_ticks: stat(pid).map_or(0, |(_, ticks)| ticks),
        }
    }

    pub fn state(&self) -> ProcessState {
        let here = Self::this();
        if self.boot_id != here.boot_id {
            let rebooted = self.host == here.host && !self.boot_id.is_empty() && !here.boot_id.is_empty();
            return if rebooted { ProcessState::Gone } else { ProcessState::OutOfSight };
        }
        let pid =
            i32::try_from(self.pid).ok().filter(|&pid| pid > 0 && self.pid_namespace == here.pid_namespace);
        let Some(pid) = pid else { return ProcessState::OutOfSight };
        match stat(self.pid) {
            Some((_, ticks)) if ticks != self.start_ticks => ProcessState::Gone,
            Some((b'Z' | b'X', _)) => ProcessState::Gone,
            Some((b'T' | b't', _)) => ProcessState::Stopped,
            Some(_) => ProcessState::Present,
            // /proc may hide other users' processes. The null signal sends nothing.
            None if kill(Pid::from_raw(pid), None) == Err(Errno::ESRCH) => ProcessState::Gone,
            None => ProcessState::OutOfSight,
        }
    }
}

/// The state's letter and the start time.
fn stat(pid: u32) -> Option<(u8, u64)> {
    let fields = stat_fields(pid)?;
    Some((fields.first()?.bytes().next()?, fields.get(19)?.parse().ok()?))
}

/// The fields of `/proc/PID/stat` from the state on.
pub fn stat_fields(pid: impl Display) -> Option<Vec<String>> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // They follow the program's name, which may hold any byte.
    let after_name = str::from_utf8(bytes.rsplit(|&byte| byte == b')').next()?).ok()?;
    Some(after_name.split_ascii_whitespace().map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_told_from_others_with_its_id() {
        let this = Process::this;
        assert_eq!(this().state(), ProcessState::Present);
        assert_eq!(Process { start_ticks: this().start_ticks + 1, ..this() }.state(), ProcessState::Gone);
        assert_eq!(Process { pid: i32::MAX as u32, ..this() }.state(), ProcessState::Gone);
        assert_eq!(Process { boot_id: "before".into(), ..this() }.state(), ProcessState::Gone);
        let elsewhere = Process { boot_id: "other".into(), host: "not here".into(), ..this() };
        assert_eq!(elsewhere.state(), ProcessState::OutOfSight);
        assert_eq!(Process { pid_namespace: "pid:[1]".into(), ..this() }.state(), ProcessState::OutOfSight);
    }
}
