//! The metrics of the plugin in slurmctld.

use super::family::Family;
use crate::policy::Verdict;
use crate::record::status::{Latency, Status};

pub fn families(status: &Status) -> Vec<Family> {
    let policy = &status.policy;
    let mut info = Family::gauge("policy_info", "The policy in force. The value is always 1.");
    info.add(&[("digest", &policy.digest), ("mode", mode(policy.audit)), ("version", &status.version)], 1.0);
    vec![
        Family::gauge("status_timestamp_seconds", "When the plugin last wrote its status.")
            .of(status.time.as_second() as f64),
        info,
        Family::gauge("policy_loaded_timestamp_seconds", "When the policy in force was loaded.")
            .of(policy.since.as_second() as f64),
        Family::gauge(
            "policy_stale",
            "Whether the policy on disk was refused, so that an older one is in force.",
        )
        .of(!policy.errors.is_empty()),
        decisions(status),
        rules(status),
        latency(&status.latency),
        Family::counter("records_written_total", "Decisions written to the log.").of(status.recorded as f64),
        Family::counter("records_dropped_total", "Decisions that could not be written to the log.")
            .of(status.dropped as f64),
    ]
}

fn mode(audit: bool) -> &'static str {
    if audit { "audit" } else { "enforce" }
}

fn decisions(status: &Status) -> Family {
    let mut family = Family::counter("decisions_total", "Submissions and updates, by outcome.");
    for (event, counts) in [("submit", status.submit), ("modify", status.modify)] {
        for (outcome, count) in
            [("accept", counts.accept), ("reject", counts.reject), ("retry", counts.retry)]
        {
            family.add(&[("event", event), ("outcome", outcome)], count as f64);
        }
    }
    family
}

fn rules(status: &Status) -> Family {
    let mut family =
        Family::counter("rule_decisions_total", "Decisions in which a rule fired, by what the rule did.");
    for firings in &status.rules {
        let outcome = match firings.verdict {
            Verdict::Deny => "reject",
            Verdict::Warn => "warn",
            Verdict::Rewrite => "rewrite",
            Verdict::Confine => "confine",
            Verdict::Error => "error",
            Verdict::Exempt => continue,
        };
        family.add(
            &[("rule", &firings.rule), ("outcome", outcome), ("mode", mode(firings.audit))],
            firings.count as f64,
        );
    }
    family
}

fn latency(latency: &Latency) -> Family {
    let mut family = Family::histogram("hook_duration_seconds", "The time that slurmctld spent in the hook.");
    for bucket in &latency.buckets {
        family.add_part("_bucket", &[("le", &(bucket.le_us as f64 / 1e6).to_string())], bucket.count as f64);
    }
    family.add_part("_bucket", &[("le", "+Inf")], latency.count as f64);
    family.add_part("_sum", &[], latency.sum_ns as f64 / 1e9);
    family.add_part("_count", &[], latency.count as f64);
    family
}
