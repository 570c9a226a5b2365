//! Decides a recorded request again, and notes how the result differs.

use super::replay_report::{Example, Kind, Report};
use crate::cluster::{Cluster, Text};
use crate::job::{Job, SECRETS, Secret, Submission, sbatch};
use crate::policy::{self, Decision, Policy, Verdict};
use crate::record::decision::{self, Record};

pub fn replay(mut record: Record, cluster: Option<&Cluster>, policy: &Policy, report: &mut Report) {
    report.total += 1;
    // The client sent that request again, and the answer to it has a record of its own.
    if record.retry {
        return;
    }
    let (job, update) = (std::mem::take(&mut record.job), record.update.take());
    let submission = Submission { job, update, privileged: record.privileged, now: record.moment() };
    let decision = policy::decide(policy, cluster, &submission, &record.owner);
    let kind = match (record.outcome == decision::Outcome::Accept, decision.outcome) {
        (_, policy::Outcome::Retry) => {
            report.undecided += 1;
            return report.lacking_secrets += u64::from(needs_secrets(submission, cluster, policy, &record));
        }
        (true, policy::Outcome::Reject(_)) => Kind::NewlyRefused,
        (false, policy::Outcome::Accept) => Kind::NewlyAccepted,
        (true, policy::Outcome::Accept) if !rewrites_alike(&record, &decision) => Kind::RewrittenDifferently,
        _ => return,
    };
    (record.job, record.update) = (submission.job, submission.update);
    let replayed = Replayed { record: &record, policy, decision: &decision };
    // A rule may write what the job had anyway.
    if kind == Kind::RewrittenDifferently && record.final_job().differences(replayed.new_job()).is_empty() {
        return;
    }
    report.add(kind, &replayed.user(), &replayed.causes(kind), || replayed.example(kind));
}

/// Whether a secret is what the decision waits for.
fn needs_secrets(
    mut submission: Submission,
    cluster: Option<&Cluster>,
    policy: &Policy,
    record: &Record,
) -> bool {
    let job = &mut submission.job;
    [job.script, job.argv, job.environment, job.spank_job_env] = [(); 4].map(|()| Some(Secret::default()));
    submission.update.iter_mut().for_each(|update| update.old.copy_fields(job, SECRETS));
    !policy.secrets().is_empty()
        && policy::decide(policy, cluster, &submission, &record.owner).outcome != policy::Outcome::Retry
}

/// The quick test that most records pass: the same fields were given the same values.
fn rewrites_alike(record: &Record, decision: &Decision) -> bool {
    let both = record.rewritten.as_deref().zip(decision.rewritten.as_deref());
    record.changed == decision.changed
        && both.is_none_or(|(old, new)| record.changed.iter().all(|field| old.same(new, field)))
}

/// A record beside what the new policy makes of it.
struct Replayed<'a> {
    record: &'a Record,
    policy: &'a Policy,
    decision: &'a Decision,
}

impl Replayed<'_> {
    fn new_job(&self) -> &Job {
        self.decision.rewritten.as_deref().unwrap_or(&self.record.job)
    }

    fn user(&self) -> Text {
        let by_number = || compact_str::format_compact!("{}", self.record.job.uid);
        self.record.owner.user.as_ref().map_or_else(by_number, |user| user.name.clone())
    }

    /// The rules that account for the difference.
    fn causes(&self, kind: Kind) -> Vec<&str> {
        let refuses = |verdict| matches!(verdict, Verdict::Deny | Verdict::Error);
        let rewrites = |verdict| matches!(verdict, Verdict::Rewrite | Verdict::Confine);
        let mut rules = match kind {
            Kind::NewlyRefused => self.new_rules(refuses),
            Kind::NewlyAccepted => self.old_rules(refuses),
            Kind::RewrittenDifferently => {
                let (old, new) = (self.old_rules(rewrites), self.new_rules(rewrites));
                let in_one = |rule: &&str| old.contains(rule) != new.contains(rule);
                let in_one: Vec<_> = old.iter().chain(&new).copied().filter(in_one).collect();
                // Where the same rules fire, any of them may have changed.
                if in_one.is_empty() { new } else { in_one }
            }
        };
        rules.sort_unstable();
        rules.dedup();
        rules
    }

    fn old_rules(&self, wanted: impl Fn(Verdict) -> bool) -> Vec<&str> {
        let fired = self.record.rules.iter().zip(&self.record.verdicts);
        let fired = fired.filter(|(rule, verdict)| wanted(**verdict) && !self.record.audited.contains(rule));
        fired.map(|(rule, _)| rule.as_str()).collect()
    }

    fn new_rules(&self, wanted: impl Fn(Verdict) -> bool) -> Vec<&str> {
        let fired = self.decision.fired.iter().filter(|fired| wanted(fired.verdict) && !fired.audit);
        fired.map(|fired| self.policy.rule_names()[usize::from(fired.rule)].as_str()).collect()
    }

    fn example(&self, kind: Kind) -> Example {
        let message = if kind == Kind::NewlyAccepted { &self.record.message } else { &self.decision.message };
        Example {
            kind,
            time: self.record.time,
            user: self.user(),
            update_of: self.record.update.as_ref().map(|update| update.job_id),
            request: sbatch::line(&self.record.job),
            rules: self.causes(kind).into_iter().map(Text::from).collect(),
            changes: if kind == Kind::RewrittenDifferently {
                sbatch::changes(&self.record.final_job(), self.new_job())
            } else {
                Vec::new()
            },
            message: message.clone(),
        }
    }
}
