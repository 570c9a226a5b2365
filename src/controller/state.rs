//! All that a decision depends on, as one snapshot that is replaced and never changed.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use super::cluster::{Freshness, Known};
use crate::policy::{Policy, Shortcut};
use crate::record::place;
use crate::record::status::InForce;
use crate::slurm::query::Config;

#[derive(Clone)]
pub struct State {
    pub freshness: Freshness,
    /// It follows from the policy and the cluster.
    pub shortcut: Option<Arc<Shortcut>>,
    pub policy: Arc<Policy>,
    pub cluster: Option<Arc<Known>>,
    pub in_force: InForce,
    pub slurmctld_log: Option<PathBuf>,
}

impl State {
    pub fn new(config: &Config) -> Self {
        Self {
            policy: Arc::new(Policy::builtin()),
            cluster: None,
            shortcut: None,
            freshness: Freshness::NEVER,
            in_force: InForce::default(),
            slurmctld_log: config.controller_log.clone(),
        }
    }

    pub fn records_directory(&self) -> PathBuf {
        place::records_directory(&self.policy.settings.records, self.slurmctld_log.as_deref())
    }
}

/// The snapshot in force.
pub struct Shared {
    /// Held only to copy or to swap the pointer.
    current: RwLock<Arc<State>>,
    generation: AtomicU64,
    changing: Mutex<()>,
}

impl Shared {
    pub fn new(state: State) -> Self {
        Self { current: RwLock::new(Arc::new(state)), generation: 1.into(), changing: Mutex::new(()) }
    }

    pub fn load(&self) -> Arc<State> {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// It goes up after each change.
    #[inline(always)]
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    /// Replaces the snapshot.
    pub fn change(&self, change: impl FnOnce(&mut State)) {
        let _alone = self.changing.lock().unwrap_or_else(PoisonError::into_inner);
        let old = self.load();
        let mut next = State::clone(&old);
        change(&mut next);
        let sources = |state: &State| (Arc::as_ptr(&state.policy), state.cluster.as_ref().map(Arc::as_ptr));
        if sources(&next) != sources(&old) {
            let shortcut =
                next.cluster.as_ref().and_then(|known| Shortcut::new(&next.policy, &known.cluster));
            next.shortcut = shortcut.map(Arc::new);
        }
        let next = Arc::new(next);
        // `old` outlives the lock, so nothing is freed under it.
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = next;
        self.generation.fetch_add(1, Ordering::Release);
    }
}
