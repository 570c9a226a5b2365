//! Counts decisions for the status file.

use jiff::Timestamp;

use super::entry::Entry;
use super::state::State;
use crate::policy::{Outcome, Verdict};
use crate::record::status::{Firings, Status};
use crate::slurm::log;

pub struct Counters(pub Status);

impl Counters {
    pub fn new() -> Self {
        Self(Status {
            started: Timestamp::now(),
            version: env!("CARGO_PKG_VERSION").into(),
            ..Status::default()
        })
    }

    pub fn count(&mut self, entry: &Entry) {
        let status = &mut self.0;
        status.latency.observe(entry.took);
        let outcomes =
            if entry.submission.update.is_some() { &mut status.modify } else { &mut status.submit };
        *match entry.decision.outcome {
            Outcome::Accept => &mut outcomes.accept,
            Outcome::Reject(_) => &mut outcomes.reject,
            Outcome::Retry => &mut outcomes.retry,
        } += 1;
        for fired in &entry.decision.fired {
            let Some(rule) = entry.state.policy.rule_names().get(usize::from(fired.rule)) else { continue };
            let key = (rule, fired.verdict, fired.audit);
            let at = status.rules.iter().position(|known| (&known.rule, known.verdict, known.audit) == key);
            let at = at.unwrap_or_else(|| {
                status.rules.push(Firings {
                    rule: rule.clone(),
                    verdict: fired.verdict,
                    audit: fired.audit,
                    count: 0,
                });
                status.rules.len() - 1
            });
            let count = &mut status.rules[at].count;
            *count += 1;
            // The first, tenth, hundredth: a faulty rule is noticed, and cannot flood the log.
            if fired.verdict == Verdict::Error && 10_u64.pow(count.ilog10()) == *count {
                let (uid, told) = (entry.submission.job.uid, entry.decision.one_line());
                log::error(format_args!(
                    "rule {rule} failed on a job of user {uid} (failure {count}): {told}"
                ));
            }
        }
    }

    /// Notes the policy in force, and forgets the rules that it lacks.
    pub fn follow(&mut self, state: &State) {
        self.0.rules.retain(|firings| state.policy.rule_names().contains(&firings.rule));
        self.0.policy.clone_from(&state.in_force);
    }
}
