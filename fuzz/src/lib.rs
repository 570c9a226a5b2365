//! What holds of every decision, whatever the policy and the job.

use gresgate::cluster::Cluster;
use gresgate::policy::{self, Decision, Mode, Outcome, Policy};
use gresgate::record::decision::Record;

pub fn checked_decision(policy: &Policy, cluster: Option<&Cluster>, record: &Record) -> Decision {
    let submission = record.submission();
    let decision = policy::decide(policy, cluster, &submission, &record.owner);
    assert_eq!(policy::explain(policy, cluster, &submission, &record.owner).0, decision);

    assert!(decision.outcome == Outcome::Accept || !decision.message.is_empty());
    assert!(!decision.message.contains(|c: char| c.is_control() && c != '\n'), "{:?}", decision.message);
    assert!(decision.fired.iter().all(|fired| usize::from(fired.rule) < policy.rule_names().len()));
    if let Some(rewritten) = &decision.rewritten {
        // Only the fields in `changed` are written back to Slurm.
        assert!(rewritten.differences(&submission.job).is_subset(decision.changed), "{decision:?}");
    }
    if policy.settings.mode == Mode::Audit && !policy.enforces_site_rules() {
        assert!(decision.outcome == Outcome::Accept && decision.rewritten.is_none(), "{decision:?}");
    }
    decision
}
