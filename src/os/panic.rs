//! Keeps a panic from reaching C or ending one of our threads.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `work`. If it panics, the error is the panic's message.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let literal = payload.downcast_ref::<&str>().copied();
        literal.or_else(|| payload.downcast_ref::<String>().map(String::as_str)).unwrap_or("unknown").into()
    })
}
