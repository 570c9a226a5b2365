//! All that a decision depends on, as one snapshot that is replaced and never changed.

use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::cluster::{Freshness, Known};
use crate::policy::Policy;
use crate::record::place;
use crate::record::status::InForce;
use crate::slurm::query::Config;

#[derive(Clone)]
pub struct State {
    pub policy: Arc<Policy>,
    pub cluster: Option<Arc<Known>>,
    pub freshness: Freshness,
    pub in_force: InForce,
    pub slurmctld_log: Option<PathBuf>,
}

impl State {
    pub fn new(config: &Config) -> Self {
        Self {
            policy: Arc::new(Policy::builtin()),
            cluster: None,
            freshness: Freshness::NEVER,
            in_force: InForce::default(),
            slurmctld_log: config.controller_log.clone(),
        }
    }

    /// Replaces the snapshot in `shared`. `change` may be called more than once.
    pub fn change(shared: &ArcSwap<Self>, change: impl Fn(&mut Self)) {
        shared.rcu(|current| {
            let mut next = Self::clone(current);
            change(&mut next);
            next
        });
    }

    pub fn records_folder(&self) -> PathBuf {
        place::records_folder(&self.policy.settings.records, self.slurmctld_log.as_deref())
    }
}
