//! The hook's own copy of all that a plain job is settled by.
//!
//! Each page of memory that the hook touches is cold, and costs as much as a tenth of its work. So
//! the copy lies beside the queue's lock, and a plain job never reaches the [`State`].

use std::sync::Arc;
use std::time::Duration;

use super::cluster::Freshness;
use super::state::{Shared, State};
use crate::policy::Shortcut;

#[repr(C)]
pub struct Lane {
    generation: u64,
    freshness: Freshness,
    /// The state that this is a copy of, and whether the writer will learn of it from an earlier job.
    state: Option<Arc<State>>,
    announced: bool,
    shortcut: Option<Shortcut>,
}

impl Lane {
    pub const CLOSED: Self =
        Self { generation: 0, freshness: Freshness::NEVER, state: None, announced: false, shortcut: None };

    /// `None` if there is none, or the cluster may have changed since it was made.
    #[inline(always)]
    pub fn shortcut(&mut self, shared: &Shared, now: Duration) -> Option<&Shortcut> {
        if self.generation != shared.generation() {
            self.follow(shared);
        }
        self.shortcut.as_ref().filter(|_| !self.freshness.is_stale(false, now))
    }

    #[cold]
    fn follow(&mut self, shared: &Shared) {
        let (generation, state) = (shared.generation(), shared.load());
        let shortcut = state.shortcut.as_deref().cloned();
        *self =
            Self { generation, freshness: state.freshness, state: Some(state), announced: false, shortcut };
    }

    /// The state, for the first job that is settled under it since [`Self::begin_list`].
    #[inline(always)]
    pub fn announce(&mut self) -> Option<Arc<State>> {
        if std::mem::replace(&mut self.announced, true) { None } else { self.state.clone() }
    }

    pub fn begin_list(&mut self) {
        self.announced = false;
    }
}
