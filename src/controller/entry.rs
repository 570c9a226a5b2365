//! What the hook leaves for the writer.

use std::sync::Arc;
use std::time::Duration;

use super::names::Names;
use super::owner::LiveOwner;
use super::state::State;
use crate::job::Submission;
use crate::policy::{self, Decision};
use crate::slurm::request::Frozen;

/// An entry with no more text than this is not counted against the queue's bytes.
const USUAL_BYTES: usize = 1024;

pub struct Entry {
    /// Since 1970.
    pub time: Duration,
    pub took: Duration,
    pub sender: u32,
    pub state: Arc<State>,
    pub submission: Submission,
    pub owner: LiveOwner,
    pub decision: Decision,
}

/// A job that the shortcut accepted.
pub struct Settled {
    pub time: Duration,
    pub took: Duration,
    pub sender: u32,
    pub request: Frozen,
}

#[expect(clippy::large_enum_variant, reason = "a plain job must not cost an allocation")]
pub enum Waiting {
    /// With its [`Entry::unusual_bytes`].
    Decided(Box<Entry>, usize),
    /// With the state that it was settled under, unless that is the same as for the last one in the list.
    Settled(Settled, Option<Arc<State>>),
}

/// A decision is a pure function, so that of a settled job is made in full only here.
pub fn entries(list: impl Iterator<Item = Waiting>, names: &'static Names) -> impl Iterator<Item = Entry> {
    let mut announced = None;
    list.filter_map(move |waiting| match waiting {
        Waiting::Decided(entry, _) => Some(*entry),
        Waiting::Settled(Settled { time, took, sender, request }, state) => {
            announced = state.or(announced.take());
            let (state, submission) = (announced.clone()?, request.thaw());
            let owner = LiveOwner::new(submission.job.uid, names);
            let cluster = state.cluster.as_ref().map(|known| &known.cluster);
            let decision = policy::decide(&state.policy, cluster, &submission, &owner);
            Some(Entry { time, took, sender, state, submission, owner, decision })
        }
    })
}

impl Entry {
    /// Slurm checks the lengths of a job's fields only after the hook.
    #[inline]
    pub fn unusual_bytes(&self) -> usize {
        let old = self.submission.update.as_ref().map(|update| &update.old);
        let jobs = [Some(&self.submission.job), old, self.decision.rewritten.as_deref()];
        let texts = jobs.into_iter().flatten().map(|job| job.text_len()).sum::<usize>();
        (texts + self.decision.message.len() + self.owner.text_len()).saturating_sub(USUAL_BYTES)
    }
}
