//! What gresgate writes into a job's `AdminComment`.
//!
//! Slurm keeps that field through restarts and requeues, copies it to an array's tasks, and lets no
//! user set it. A mark at its very start says that root sent or changed the job, and a text at its end
//! says why the job is held. What the site keeps there stays in between.

use super::queues::is_loaded;
use crate::controller::shared::Controller;
use crate::job::{Field, Fields};
use crate::policy::Breach;
use crate::printable;
use crate::slurm::ctld::AdminComment;

const EXEMPT: &str = "gresgate: exempt";
const STOPPED: &str = "gresgate: job not started: ";
const SEPARATOR: &str = "; ";

pub fn is_exempt(comment: &str) -> bool {
    comment.strip_prefix(EXEMPT).is_some_and(|rest| rest.is_empty() || rest.starts_with(SEPARATOR))
}

pub fn has_reason(comment: &str) -> bool {
    comment.contains(STOPPED)
}

pub fn without_reason(comment: &str) -> &str {
    comment.split_once(STOPPED).map_or(comment, |(rest, _)| rest.strip_suffix(SEPARATOR).unwrap_or(rest))
}

pub fn with_reason(comment: &str, reason: &str) -> String {
    joined(without_reason(comment), reason)
}

/// One line for the job's owner. `held` is the id of a job that stays in the queue.
pub fn reason(breach: &Breach, held: Option<&str>) -> String {
    let mut reason = format!("{STOPPED}{} (rule {})", breach.message, breach.rule);
    if !breach.help.is_empty() {
        reason += &format!("; help: {}", breach.help);
    }
    if let Some(job_id) = held {
        reason += &format!("; submit it anew, or use scontrol update and then scontrol release {job_id}");
    }
    printable(&reason).into()
}

const NO_CHANGE: Fields = {
    use Field::*;
    enumset::enum_set!(
        Requeue | BeginTime | Priority | AdminComment | Extra | MailUser | MailType | SiteFactor | Array
    )
};

/// Marks a job that root or SlurmUser sends for a user, or changes. A hold or a release is no change.
pub fn note_sender(controller: &Controller, sender: u32, comment: &mut AdminComment) {
    if !is_loaded() {
        return;
    }
    let (given, is_privileged) = (comment.given(), controller.is_privileged(sender));
    if let Some(owner) = comment.new_owner() {
        let given = given.unwrap_or_default();
        if is_privileged && !controller.is_privileged(owner) && !is_exempt(&given) {
            comment.set(joined(EXEMPT, &given));
        } else if !is_privileged && is_exempt(&given) {
            // An earlier plugin may have copied the user's own words here.
            comment.set(format!("\"{given}\""));
        }
        return;
    }
    // The gate itself changes the first two, to hold a job, and no rule that sees a grant reads the rest.
    let changes = is_privileged && !(comment.updated_fields() - NO_CHANGE).is_empty();
    if (changes || given.is_some())
        && let Some((owner, queued)) = comment.queued()
        && (is_exempt(&queued) || (changes && !controller.is_privileged(owner)))
    {
        let next = given.unwrap_or(queued);
        if !is_exempt(&next) {
            comment.set(joined(EXEMPT, &next));
        }
    }
}

fn joined(first: &str, second: &str) -> String {
    let separator = if first.is_empty() || second.is_empty() { "" } else { SEPARATOR };
    format!("{first}{separator}{second}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_comes_and_goes_without_touching_the_rest() {
        let message = format!("{EXEMPT}\n");
        let breach = Breach { rule: "few".into(), audit: false, message, help: String::new() };
        let reason = reason(&breach, Some("7"));
        assert!(!reason.contains('\n'));
        for comment in ["", "{\"site\": 1}", "a; b"] {
            let held = with_reason(comment, &reason);
            assert!(has_reason(&held) && !is_exempt(&held));
            assert_eq!(with_reason(&held, &reason), held);
            assert_eq!(without_reason(&held), comment);
        }
    }
}
