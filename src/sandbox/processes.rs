//! Finds and ends the processes that descend from this one.

use std::time::{Duration, Instant};
use std::{fs, io, thread};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::record::snapshot::stat_fields;

/// Makes this process the parent of its orphaned descendants, such as slurmstepd and its jobs.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(nix::sys::prctl::set_child_subreaper(true)?)
}

/// Kills every child, and the orphans that this leaves. See [`adopt_orphans`].
pub fn end_descendants() {
    // A process that is stuck in the kernel must not keep us here.
    let deadline = Instant::now() + Duration::from_secs(30);
    while reap() && Instant::now() < deadline {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
        for child in pids.filter(|&pid| parent(pid) == Some(Pid::this())) {
            let _ = kill(child, Signal::SIGKILL);
        }
        thread::sleep(Duration::from_millis(2));
    }
}

/// Collects the children that have ended, and says whether any others remain.
pub(super) fn reap() -> bool {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => return true,
            Ok(_) => {}
            Err(_) => return false,
        }
    }
}

/// `None` once the process has ended and been collected.
pub(super) fn parent(pid: Pid) -> Option<Pid> {
    stat_fields(pid)?.get(1)?.parse().ok().map(Pid::from_raw)
}
