//! The Cluster that decisions use.
//!
//! Polling keeps it current. But a job may arrive before the first poll, or just after a reconfigure
//! or a change to a partition. The hook then reads what has changed from slurmctld's memory, under the
//! locks that it holds anyway. The nodes cost far more than the rest, so it reads them only if it must.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;

use super::freshness::Freshness;
use super::state::{Change, Known, State};
use crate::cluster::Cluster;
use crate::slurm::ctld::{self, Call};
use crate::slurm::log::guard;
use crate::slurm::query::{self, Config, Partitions};

/// How long the hook leaves the reading to polling once it has failed.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);

/// Held to replace the Cluster. Hooks run side by side, and slurmctld does not expect its nodes to be
/// packed twice at once. It holds when the hook last failed.
fn lock() -> MutexGuard<'static, Option<Instant>> {
    static REPLACING: Mutex<Option<Instant>> = Mutex::new(None);
    REPLACING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Puts a polled `cluster` in force, unless its partitions have changed since `freshness` was taken.
pub fn install(shared: &ArcSwap<State>, cluster: Cluster, partitions: Partitions, freshness: Freshness) {
    let before = shared.load_full();
    let (known, _alone) = (known(&before, cluster), lock());
    if !freshness.partitions.differs(ctld::partitions_changed()) {
        replace(shared, &known, partitions, freshness);
    }
}

/// The state to judge by. It lacks the Cluster if that may have changed and cannot be read.
pub fn current(shared: &ArcSwap<State>, call: &Call, is_reserved: bool) -> Arc<State> {
    let state = shared.load_full();
    if !state.freshness.is_stale(is_reserved) {
        return state;
    }
    let mut failed = lock();
    if failed.is_none_or(|when| when.elapsed() >= REST_AFTER_FAILURE) {
        let read = guard("reading the nodes", || refresh(shared, call, is_reserved)).flatten();
        *failed = read.is_none().then(Instant::now);
    }
    let state = shared.load_full();
    if failed.is_some() { Arc::new(State { cluster: None, ..State::clone(&state) }) } else { state }
}

fn refresh(shared: &ArcSwap<State>, call: &Call, is_reserved: bool) -> Option<()> {
    let state = shared.load_full();
    // Another hook may have done it meanwhile.
    if !state.freshness.is_stale(is_reserved) {
        return Some(());
    }
    let (mut freshness, partitions, config) = (Freshness::take(), call.partitions()?, Config::local());
    let has_same_nodes = !state.freshness.configuration.differs(ctld::configuration_changed())
        && state.partitions.as_deref().is_some_and(|before| members(before).eq(members(&partitions)));
    let known = match state.cluster.as_ref().filter(|_| has_same_nodes) {
        Some(known) => {
            let old = &known.cluster;
            let reservations = if is_reserved {
                call.reservations()?
            } else {
                freshness.reservations = state.freshness.reservations;
                old.reservations.clone()
            };
            let partitions = query::with_new_settings(old, &partitions, &config);
            if (&partitions, &reservations) == (&old.partitions, &old.reservations) {
                Arc::clone(known)
            } else {
                Known::new(Cluster { partitions, reservations, ..old.clone() })
            }
        }
        None => {
            let (nodes, partitions, reservations) = call.layout()?;
            known(&state, Cluster { reservations, ..query::cluster(&nodes, &partitions, &config) })
        }
    };
    replace(shared, &known, partitions, freshness);
    Some(())
}

fn members(partitions: &Partitions) -> impl Iterator<Item = impl PartialEq> {
    partitions.list.iter().map(|partition| (&partition.name, &partition.nodes))
}

/// The one in force if it is the same, since that has its index and id.
fn known(state: &State, cluster: Cluster) -> Arc<Known> {
    state.cluster.clone().filter(|known| known.cluster == cluster).unwrap_or_else(|| Known::new(cluster))
}

fn replace(shared: &ArcSwap<State>, known: &Arc<Known>, partitions: Partitions, freshness: Freshness) {
    let partitions = Arc::new(partitions);
    shared.change(|state| {
        (state.cluster, state.partitions) = (Some(Arc::clone(known)), Some(Arc::clone(&partitions)));
        state.freshness = freshness;
    });
}
