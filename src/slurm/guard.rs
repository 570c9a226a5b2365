//! Keeps a panic from reaching C or ending one of our threads.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::log;

/// Runs `work`. If it panics, logs that under `place` and returns `None`.
#[inline]
pub fn guard<T>(place: &str, work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| report(place, &*payload)).ok()
}

#[cold]
fn report(place: &str, payload: &(dyn Any + Send)) {
    let cause = payload.downcast_ref::<&str>().copied();
    let cause = cause.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    // Logging panics too in a process that lacks Slurm's symbols.
    let _ = catch_unwind(|| {
        log::error(format_args!("internal error in {place}: {}", cause.unwrap_or("unknown")))
    });
}
