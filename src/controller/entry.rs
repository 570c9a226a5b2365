//! What the hook leaves for the writer.

use std::sync::Arc;
use std::time::Duration;

use super::owner::LiveOwner;
use super::state::State;
use crate::job::Submission;
use crate::policy::Decision;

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

impl Entry {
    /// Slurm checks the lengths of a job's fields only after the hook.
    pub fn unusual_bytes(&self) -> usize {
        let old = self.submission.update.as_ref().map(|update| &update.old);
        let jobs = [Some(&self.submission.job), old, self.decision.rewritten.as_deref()];
        let texts = jobs.into_iter().flatten().map(|job| job.text_len()).sum::<usize>();
        (texts + self.decision.message.len() + self.owner.text_len()).saturating_sub(USUAL_BYTES)
    }
}
