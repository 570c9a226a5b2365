//! The host's log: a daemon's log file, or the terminal of a client.
//!
//! Each call writes one line, with control characters spelt out so that a user's text cannot
//! forge a line or steer a terminal.

use std::ffi::c_char;
use std::fmt::Display;

use super::{sys, text};
use crate::os::panic;
use crate::printable;

pub fn error(message: impl Display) {
    write(sys::slurm_error(), &message);
}

pub fn info(message: impl Display) {
    write(sys::slurm_info(), &message);
}

/// Runs `work`. If it panics, logs that under `place` and returns `None`.
pub fn guard<T>(place: &str, work: impl FnOnce() -> T) -> Option<T> {
    // Logging panics too in a process that lacks Slurm's symbols.
    let report = |cause| drop(panic::catch(|| error(format_args!("internal error in {place}: {cause}"))));
    panic::catch(work).map_err(report).ok()
}

fn write<R>(log: unsafe extern "C" fn(*const c_char, ...) -> R, message: &dyn Display) {
    let line = text::c_string(&printable(&message.to_string()));
    // SAFETY: the format takes one string, and `line` ends in NUL.
    unsafe { log(c"gresgate: %s".as_ptr(), line.as_ptr()) };
}
