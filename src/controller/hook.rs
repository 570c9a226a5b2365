//! Decides one submission or update. This is the code that every job waits for.

use std::time::SystemTime;

use super::owner::LiveOwner;
use super::queue::Entry;
use super::{Controller, cluster, controller};
use crate::job::Submission;
use crate::policy::{self, Code, Decision, Mode, OnError, Outcome, Policy};
use crate::slurm::ctld::Call;
use crate::slurm::guard::guard;
use crate::slurm::log;

/// The outcome for a job that could not be judged.
pub const FAILED: Outcome = Outcome::Reject(Code::Access);

#[inline]
pub fn judge(call: &mut Call) -> Outcome {
    let time = SystemTime::now();
    let controller = controller();
    let mut submission = call.submission();
    submission.privileged = controller.is_privileged(call.sender);
    let mut state = controller.state.load_full();
    if state.freshness.is_stale(&submission.job, time) {
        state = cluster::rebuild(&controller.state, call, &submission.job);
    }

    let owner = LiveOwner::new(submission.job.uid, &controller.names);
    let cluster = state.cluster.as_ref().map(|known| &known.cluster);
    let decision = guard("a rule", || policy::decide(&state.policy, cluster, &submission, &owner))
        .unwrap_or_else(|| failure(&state.policy, submission.privileged && call.is_update()));

    let outcome = decision.outcome;
    if outcome == Outcome::Accept
        && (decision.rewritten.is_some() || must_complete(&state.policy, &submission))
    {
        call.rewrite(&submission, decision.rewritten.as_deref().unwrap_or(&submission.job), decision.changed);
    }
    if !decision.message.is_empty() {
        tell(call, &submission, &decision);
    }
    let took = time.elapsed().unwrap_or_default();
    controller.queue.push(Entry { time, took, sender: call.sender, state, submission, owner, decision });
    outcome
}

/// Slurm applies some updates by halves. Where a site's rules count, the job must become the one judged.
#[inline]
fn must_complete(policy: &Policy, submission: &Submission) -> bool {
    submission.update.is_some() && !submission.privileged && policy.enforces_site_rules()
}

/// The answer after a panic in [`judge`], which leaves nothing to record.
#[cold]
pub fn give_up(call: &mut Call) -> Outcome {
    let controller = controller();
    controller.queue.count_dropped(1);
    let exempt = controller.is_privileged(call.sender) && call.is_update();
    let decision = failure(&controller.state.load().policy, exempt);
    if !decision.message.is_empty() {
        call.tell(&decision.message);
    }
    decision.outcome
}

#[cold]
fn failure(policy: &Policy, exempt: bool) -> Decision {
    let enforces = policy.settings.mode == Mode::Enforce || policy.enforces_site_rules();
    if exempt || !enforces || policy.settings.on_error == OnError::Accept {
        return Decision::default();
    }
    let message = "gresgate: job refused: gresgate failed on this request, by a fault of its own\n\
                   help: tell your administrator, who will find the cause in slurmctld's log";
    Decision { outcome: FAILED, message: message.into(), ..Decision::default() }
}

#[inline(never)]
fn tell(call: &mut Call, submission: &Submission, decision: &Decision) {
    if !call.tell(&decision.message)
        && let Some(update) = &submission.update
    {
        log::info(format_args!("update of job {}: {}", update.job_id, one_line(decision)));
    }
}

/// The message for the user, as it goes into slurmctld's log.
pub fn one_line(decision: &Decision) -> String {
    decision.message.replace("gresgate: ", "").replace('\n', "; ")
}

impl Controller {
    fn is_privileged(&self, sender: u32) -> bool {
        sender == 0 || sender == self.slurm_uid
    }
}
