//! Threads of ours inside a Slurm daemon.

use std::{io, thread};

use nix::sys::signal::{SigSet, SigmaskHow};

use super::guard::guard;

/// As much as a main thread has, so that what loads at start also loads later.
const STACK_BYTES: usize = 8 << 20;

/// Runs `work` on a thread that takes none of the daemon's signals and logs a panic.
pub fn spawn(name: &'static str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // A new thread inherits the mask, so no signal can reach it even for a moment.
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let builder = thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    let spawned = builder.spawn(move || guard(name, work));
    before.thread_set_mask()?;
    spawned.map(drop)
}
