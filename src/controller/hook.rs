//! Decides one submission or update. This is the code that every job waits for.

use std::time::Duration;

use super::entry::{Entry, Settled};
use super::owner::LiveOwner;
use super::queue::Tray;
use super::{Controller, cluster, controller};
use crate::job::Submission;
use crate::policy::{self, Code, Decision, Mode, OnError, Outcome, Policy};
use crate::slurm::ctld::Call;
use crate::slurm::log::guard;
use crate::slurm::{log, nearby};

/// The outcome for a job that could not be judged.
pub const FAILED: Outcome = Outcome::Reject(Code::Access);

#[inline(always)]
pub fn judge(call: &mut Call) -> Outcome {
    let time = nearby::now();
    let controller = controller();
    if !call.is_update() && !controller.is_privileged(call.sender) && settle(controller, call, time).is_some()
    {
        return Outcome::Accept;
    }
    judge_in_full(controller, call, time)
}

/// Accepts a plain submission by the policy's shortcut. With `None` the request is untouched.
#[inline(never)]
fn settle(controller: &Controller, call: &mut Call, time: Duration) -> Option<()> {
    let mut tray = controller.queue.open()?;
    let shortcut = tray.lane.shortcut(&controller.state, time)?;
    let request = call.freeze()?;
    call.settle(shortcut, &request).then_some(())?;
    Tray::add(tray, Settled { time, took: nearby::now().saturating_sub(time), sender: call.sender, request });
    Some(())
}

#[inline(never)]
fn judge_in_full(controller: &'static Controller, call: &mut Call, time: Duration) -> Outcome {
    let mut state = controller.state.load();
    let mut submission = call.submission();
    submission.privileged = controller.is_privileged(call.sender);
    if state.freshness.is_stale(submission.job.reservation.is_some(), time) {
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
    let took = nearby::now().saturating_sub(time);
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
#[inline(never)]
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
