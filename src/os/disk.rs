//! Reads and writes files inside a daemon, where a disk may hang and descriptors may be closed under us.
//!
//! From 23.11, `slurmctld -D` closes every descriptor at a reconfigure while our threads run. So the work
//! is done on a thread with descriptors of its own. It must not call Slurm, not even to log.

use std::cell::Cell;
use std::ffi::{CString, c_char, c_int, c_void};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{descriptors, thread};

/// How long a disk may take over a small file.
pub const MAX_WAIT: Duration = Duration::from_secs(2);

/// Waits for `work`, however long that takes.
pub fn apart<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    std::thread::scope(|scope| {
        let worker = std::thread::Builder::new().spawn_scoped(scope, || privately(work))?;
        worker.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// Waits for `work` up to [`MAX_WAIT`]. After that it goes on by itself.
pub fn bounded<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    thread::within(MAX_WAIT, || privately(work)).unwrap_or_else(|| Err(no_answer()))
}

fn privately<T>(work: impl FnOnce() -> T) -> T {
    // Where a container forbids it, the work still has to be done.
    IS_PRIVATE.set(descriptors::make_private().is_ok());
    work()
}

thread_local!(static IS_PRIVATE: Cell<bool> = const { Cell::new(false) });

/// Within [`bounded`], waits until the disk of `path` answers, in such a way that the process can still end.
///
/// A thread that waits behind another process for a hung disk cannot be killed, and so would keep its own
/// process from exiting or re-executing. Here a child does the waiting. It is made as by `vfork`, which costs
/// the same however large the daemon is.
pub fn await_answer(path: &Path) {
    unsafe extern "C" fn child(path: *mut c_void) -> c_int {
        // SAFETY: only system calls, on the child's own descriptors and a string that outlives it.
        unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            (0..3).for_each(|descriptor| _ = libc::close(descriptor));
            let file = libc::open(path.cast::<c_char>(), libc::O_RDONLY | libc::O_NONBLOCK | libc::O_NOCTTY);
            libc::pread(file, [0_u8].as_mut_ptr().cast(), 1, 0);
        }
        0
    }
    // Otherwise the child would keep the daemon's sockets open.
    let Some(path) = CString::new(path.as_os_str().as_bytes()).ok().filter(|_| IS_PRIVATE.get()) else {
        return;
    };
    let mut stack = vec![0_u128; 4096];
    // SAFETY: this thread sleeps until the child has ended, and the child has all signals blocked as we do.
    unsafe {
        let (top, flags) = (stack.as_mut_ptr_range().end.cast(), libc::CLONE_VM | libc::CLONE_VFORK);
        let child =
            std::mem::transmute::<unsafe extern "C" fn(_) -> _, extern "C" fn(*mut c_void) -> c_int>(child);
        let pid = libc::clone(child, top, flags, path.as_ptr().cast_mut().cast());
        if pid > 0 {
            libc::waitpid(pid, std::ptr::null_mut(), libc::__WALL);
        }
    }
}

fn no_answer() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, format!("its disk gave no answer in {} seconds", MAX_WAIT.as_secs()))
}

/// A disk that is asked again and again. Each attempt that hangs doubles the time until the next, so that
/// few threads pile up.
pub struct Disk {
    /// Each attempt that is under way holds a clone.
    attempts: Arc<()>,
    /// When the last attempt gave up, if it did.
    gave_up: Option<Instant>,
}

impl Disk {
    pub fn new() -> Self {
        Self { attempts: Arc::new(()), gave_up: None }
    }

    /// Like [`bounded`], but it may fail at once while earlier attempts hang.
    pub fn ask<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let hung = Arc::strong_count(&self.attempts) - 1;
        if hung > 0 && self.gave_up.is_some_and(|when| when.elapsed() < MAX_WAIT * (1 << hung.min(24))) {
            return Err(no_answer());
        }
        let attempt = Arc::clone(&self.attempts);
        let answer = bounded(move || {
            let _under_way = attempt;
            work()
        });
        self.gave_up =
            answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut).then(Instant::now);
        answer
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_hung_disk_is_left_alone_until_it_answers() {
        let (mut disk, (answer, answered)) = (Disk::new(), mpsc::channel::<()>());
        assert_eq!(disk.ask(move || Ok(answered.recv())).unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(disk.ask(|| Ok(())).is_err());

        drop(answer);
        while Arc::strong_count(&disk.attempts) > 1 {
            std::thread::yield_now();
        }
        assert!(disk.ask(|| Ok(())).is_ok());
    }
}
