//! Runs work that may hang, crash or exit in a process that can be killed.
//!
//! The child is a fork with no exec, since a node may have the library and not the command. If it
//! inherits a lock that another thread held, it hangs and is killed like any other.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid, pipe2};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How long a child gets to die. One stuck inside a driver never does, and is left behind.
const DYING: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("no answer in {} seconds", .0.as_secs())]
    Hung(Duration),
    #[error("crashed with {0}")]
    Crashed(Signal),
    #[error("ended without an answer")]
    Ended,
    #[error("cannot run a child process: {0}")]
    System(#[from] io::Error),
}

/// What `work` returns within `limit`. It can neither log nor use any open file.
pub fn run<T: Serialize + DeserializeOwned>(limit: Duration, work: impl FnOnce() -> T) -> Result<T, Failure> {
    let (answer, pipe) = pipe2(OFlag::O_CLOEXEC).map_err(io::Error::from)?;
    let parent = getpid();
    // SAFETY: the child never returns, and glibc keeps malloc and dlopen usable in it.
    let child = match unsafe { fork() }.map_err(io::Error::from)? {
        ForkResult::Parent { child } => child,
        ForkResult::Child => {
            let _ = catch_unwind(AssertUnwindSafe(|| serve(parent, &pipe, work)));
            exit(0)
        }
    };
    drop(pipe);
    let line = read_line(answer.into(), limit);
    let signal = end(child, matches!(line, Err(Failure::Hung(_))));
    serde_json::from_slice(&line?).map_err(|_| signal.map_or(Failure::Ended, Failure::Crashed))
}

/// Ends this process at once, without the host's exit handlers.
pub fn exit(status: i32) -> ! {
    // SAFETY: `_exit` is always allowed.
    unsafe { libc::_exit(status) }
}

fn serve<T: Serialize>(parent: Pid, pipe: &OwnedFd, work: impl FnOnce() -> T) -> io::Result<()> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    if getppid() != parent {
        return Ok(());
    }
    // The copy is numbered above 2, so nothing that a library prints can reach it.
    let mut pipe = File::from(pipe.try_clone()?);
    detach(pipe.as_raw_fd())?;
    let mut line = serde_json::to_vec(&work())?;
    line.push(b'\n');
    pipe.write_all(&line)
}

/// Drops the host's signal handlers and files, so that a stuck child holds none of its ports.
fn detach(keep: RawFd) -> io::Result<()> {
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    for signal in Signal::iterator().filter(|&signal| signal != Signal::SIGPIPE) {
        // SAFETY: the default action needs no handler; the call fails for SIGKILL and SIGSTOP.
        unsafe { libc::signal(signal as i32, libc::SIG_DFL) };
    }
    SigSet::empty().thread_set_mask()?;
    let names = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten().map(|entry| entry.file_name());
    let open: Vec<RawFd> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    // The numbers stay taken: the host's code may still write to what it believes is its log.
    let null = File::options().read(true).write(true).open("/dev/null")?;
    for fd in open.into_iter().filter(|&fd| fd != keep) {
        // SAFETY: every number stays a valid descriptor, whoever holds it.
        unsafe { libc::dup2(null.as_raw_fd(), fd) };
    }
    std::mem::forget(null);
    Ok(())
}

/// Stops at the line's end, since another thread's fork may be holding the pipe open.
fn read_line(mut pipe: File, limit: Duration) -> Result<Vec<u8>, Failure> {
    let deadline = Instant::now() + limit;
    let (mut line, mut chunk) = (Vec::new(), [0; 4096]);
    while line.last() != Some(&b'\n') {
        let left = deadline.saturating_duration_since(Instant::now());
        let timeout = PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX);
        match poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], timeout) {
            Ok(0) => return Err(Failure::Hung(limit)),
            Err(Errno::EINTR) => continue,
            other => other.map_err(io::Error::from)?,
        };
        match pipe.read(&mut chunk) {
            Ok(0) => break,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            read => line.extend(&chunk[..read?]),
        }
    }
    Ok(line)
}

/// Reaps `child`, and returns the signal that it died of.
fn end(child: Pid, hung: bool) -> Option<Signal> {
    if hung {
        let _ = kill(child, Signal::SIGKILL);
    }
    let (deadline, mut pause) = (Instant::now() + DYING, Duration::from_micros(100));
    while Instant::now() < deadline {
        match waitpid(child, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => std::thread::sleep(pause),
            Ok(WaitStatus::Signaled(_, signal, _)) => return Some(signal),
            // It exited, or the host reaped it.
            _ => return None,
        }
        pause = (pause * 2).min(DYING / 50);
    }
    let _ = kill(child, Signal::SIGKILL);
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(120);

    #[test]
    fn a_long_answer_comes_back_whole() {
        assert_eq!(run(PATIENCE, || "a\n".repeat(100_000)).unwrap(), "a\n".repeat(100_000));
    }

    #[test]
    fn a_child_that_exits_or_hangs_is_a_failure() {
        assert!(matches!(run::<()>(PATIENCE, || exit(1)), Err(Failure::Ended)));
        assert!(matches!(
            run(Duration::from_millis(50), || std::thread::sleep(PATIENCE)),
            Err(Failure::Hung(_))
        ));
    }
}
