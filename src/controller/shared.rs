//! What the hook and the threads share.

use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;

use super::queue::Queue;
use super::state::State;
use super::user_cache::UserCache;
use crate::slurm::ctld;

/// Slurm has unloaded the plugin. The threads stay, since it may load it again.
static PAUSED: AtomicBool = AtomicBool::new(false);

pub struct Controller {
    pub state: ArcSwap<State>,
    pub slurm_uid: u32,
    pub queue: Queue,
    pub users: UserCache,
}

impl Controller {
    pub fn is_privileged(&self, sender: u32) -> bool {
        sender == 0 || sender == self.slurm_uid
    }
}

pub fn pause() {
    PAUSED.store(true, Ordering::Relaxed);
}

pub fn resume() {
    PAUSED.store(false, Ordering::Relaxed);
}

/// Whether this is the controller that polls and writes. One that stands by does neither.
pub fn active() -> bool {
    ctld::in_control() && !PAUSED.load(Ordering::Relaxed)
}
