//! Decides one submission or update. This is the code that every job waits for.

use super::cluster;
use super::entry::Entry;
use super::freshness::now;
use super::owner::LiveOwner;
use super::start::controller;
use crate::job::Submission;
use crate::policy::{self, Code, Decision, Mode, OnError, Outcome, Policy};
use crate::slurm::ctld::Call;
use crate::slurm::log;
use crate::slurm::log::guard;

/// The outcome for a job that could not be judged.
pub const FAILED: Outcome = Outcome::Reject(Code::Access);

pub fn answer(call: &mut Call) -> Outcome {
    let (time, controller) = (now(), controller());
    let mut state = controller.state.load_full();
    let mut submission = call.submission();
    submission.privileged = controller.is_privileged(call.sender);
    if state.freshness.is_stale(submission.job.reservation.is_some(), time) {
        state = cluster::rebuild(&controller.state, call, &submission.job);
    }

    let owner = LiveOwner::new(submission.job.uid, &controller.users);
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
        notify(call, &submission, &decision);
    }
    let took = now().saturating_sub(time);
    controller.queue.push(Box::new(Entry {
        time,
        took,
        sender: call.sender,
        state,
        submission,
        owner,
        decision,
    }));
    outcome
}

/// Slurm applies some updates by halves. Where a site's rules count, the job must become the one judged.
fn must_complete(policy: &Policy, submission: &Submission) -> bool {
    submission.update.is_some() && !submission.privileged && policy.enforces_site_rules()
}

/// The answer after a panic in [`answer`], which leaves nothing to record.
pub fn answer_after_panic(call: &mut Call) -> Outcome {
    let controller = controller();
    controller.queue.count_dropped(1);
    let exempt = controller.is_privileged(call.sender) && call.is_update();
    let decision = failure(&controller.state.load().policy, exempt);
    if !decision.message.is_empty() {
        call.add_message(&decision.message);
    }
    decision.outcome
}

fn failure(policy: &Policy, exempt: bool) -> Decision {
    let enforces = policy.settings.mode == Mode::Enforce || policy.enforces_site_rules();
    if exempt || !enforces || policy.settings.on_error == OnError::Accept {
        return Decision::default();
    }
    let message = "gresgate: job refused: gresgate failed on this request, by an error of its own\n\
                   help: tell your administrator, who will find the cause in slurmctld's log";
    Decision { outcome: FAILED, message: message.into(), ..Decision::default() }
}

fn notify(call: &mut Call, submission: &Submission, decision: &Decision) {
    if !call.add_message(&decision.message)
        && let Some(update) = &submission.update
    {
        log::info(format_args!("update of job {}: {}", update.job_id, decision.one_line()));
    }
}
