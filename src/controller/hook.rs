//! Answers one submission or update. This is the code that every job waits for.

use super::freshness::now;
use super::start::controller;
use super::{judge, update};
use crate::policy::Outcome;
use crate::slurm::ctld::Call;

pub fn answer(call: &mut Call) -> Outcome {
    let (time, controller) = (now(), controller());
    if call.is_update() {
        return update::answer(controller, call, time);
    }
    let mut submission = call.submission();
    submission.privileged = controller.is_privileged(call.sender);
    let entry = judge::decide(controller, call, submission, time);
    judge::carry_out(call, &entry.submission, &entry.decision, &entry.state.policy);
    judge::record(controller, entry)
}

/// The answer after a panic in [`answer`], which leaves nothing to record.
pub fn answer_after_panic(call: &mut Call) -> Outcome {
    let controller = controller();
    controller.queue.count_dropped(1);
    let exempt = controller.is_privileged(call.sender) && call.is_update();
    let Some(refusal) = judge::failure(&controller.state.load().policy).filter(|_| !exempt) else {
        return Outcome::Accept;
    };
    call.add_message(&refusal.message);
    refusal.outcome
}
