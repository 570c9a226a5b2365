//! What the hook and the threads share.

use std::sync::atomic::{AtomicI32, Ordering};

use arc_swap::ArcSwap;

use super::allocation::queues::Queues;
use super::queue::Queue;
use super::state::State;
use super::user_cache::UserCache;
use crate::slurm::ctld;

/// The roles that Slurm has loaded. Without any the threads stay, since it may load one again.
static ROLES: AtomicI32 = AtomicI32::new(0);

/// With this variable in slurmctld's environment, root and SlurmUser are judged like anyone else.
/// A sandbox needs that, since its only user is its SlurmUser.
pub const NOBODY_IS_EXEMPT: &str = "GRESGATE_NOBODY_IS_EXEMPT";

/// Set in the slurmctld of a sandbox, whose records are how the command learns a request's script.
pub const RECORDS_SECRETS: &str = "GRESGATE_SANDBOX_RECORDS_SECRETS";

pub struct Controller {
    pub(super) records_secrets: bool,
    pub state: ArcSwap<State>,
    /// Root and SlurmUser, unless [`NOBODY_IS_EXEMPT`].
    pub privileged_uids: Vec<u32>,
    pub queue: Queue,
    pub allocations: Queues,
    pub users: UserCache,
}

impl Controller {
    pub fn is_privileged(&self, sender: u32) -> bool {
        self.privileged_uids.contains(&sender)
    }
}

pub fn pause() {
    ROLES.fetch_sub(1, Ordering::Relaxed);
}

pub fn resume() {
    ROLES.fetch_add(1, Ordering::Relaxed);
}

/// Whether this is the controller that polls and writes. One that stands by does neither.
pub fn active() -> bool {
    ctld::in_control() && ROLES.load(Ordering::Relaxed) > 0
}
