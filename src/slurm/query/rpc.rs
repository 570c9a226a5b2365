//! Makes a call, bounds its time and names its failure.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{io, ptr, thread};

use nix::errno::Errno;

use super::raw::copy;
use crate::slurm::sys;

/// The longest that the command waits for one answer, whatever `MessageTimeout` says.
pub const MAX_WAIT: Duration = Duration::from_secs(20);

static IN_COMMAND: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// libslurm or slurm.conf cannot be used.
    #[error("{0}")]
    Setup(String),
    #[error("cannot get {what} from slurmctld: {cause}")]
    Failed { what: &'static str, code: c_int, cause: String },
    #[error("cannot get {what}: Slurm gave no answer in {} seconds", MAX_WAIT.as_secs())]
    Silent { what: &'static str },
}

impl Error {
    /// `PrivateData` keeps the answer from this user.
    pub fn is_unknown_job(&self) -> bool {
        matches!(self, Self::Failed { code, .. } if *code as u32 == sys::ESLURM_INVALID_JOB_ID)
    }

    pub fn is_denied(&self) -> bool {
        matches!(self, Self::Failed { code, .. } if *code as u32 == sys::ESLURM_ACCESS_DENIED)
    }
}

/// `None` in place of an answer that `PrivateData` withholds.
pub fn unless_private<T>(answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(error) if error.is_denied() => Ok(None),
        answer => answer.map(Some),
    }
}

/// From now on, gives up on a call after [`MAX_WAIT`]. A daemon keeps to Slurm's own timeouts.
pub fn bound_calls() {
    IN_COMMAND.store(true, Ordering::Relaxed);
}

/// Runs `work`; in the command on a thread, which is left behind if it takes too long.
pub fn bounded<T: Send + 'static>(
    what: &'static str,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    if !IN_COMMAND.load(Ordering::Relaxed) {
        return work();
    }
    let (sender, receiver) = mpsc::sync_channel(1);
    let failed = |cause: &dyn ToString| Error::Setup(format!("cannot get {what}: {}", cause.to_string()));
    let builder = thread::Builder::new().stack_size(crate::os::thread::STACK_BYTES);
    builder.spawn(move || drop(sender.send(work()))).map_err(|error| failed(&error))?;
    receiver.recv_timeout(MAX_WAIT).unwrap_or_else(|error| match error {
        RecvTimeoutError::Timeout => Err(Error::Silent { what }),
        RecvTimeoutError::Disconnected => Err(failed(&"internal error")),
    })
}

/// Has `load` fill in a pointer to a message, which `take` then owns. It is never null.
pub fn call<M, T: Send + 'static>(
    what: &'static str,
    load: impl FnOnce(*mut *mut M) -> c_int + Send + 'static,
    take: impl FnOnce(*mut M) -> T + Send + 'static,
) -> Result<T, Error> {
    bounded(what, move || {
        let mut message = ptr::null_mut();
        Errno::clear();
        let code = match load(&raw mut message) {
            0 if !message.is_null() => return Ok(take(message)),
            0 | -1 => Errno::last_raw(),
            code => code,
        };
        Err(Error::Failed { what, code, cause: describe(code) })
    })
}

/// What one of Slurm's error numbers, or the system's, means.
pub fn describe(code: c_int) -> String {
    match code {
        0 => "the answer was empty".into(),
        1..1000 => io::Error::from_raw_os_error(code).to_string(),
        // SAFETY: the result is a static string.
        _ => unsafe { copy(sys::slurm_strerror(code)) }.into(),
    }
}
