//! The metrics of the allocation role.

use super::family::Family;
use crate::record::allocation::Counts;

pub fn families(counts: &Counts) -> Vec<Family> {
    let mut starts =
        Family::counter("allocations_total", "Jobs that were given nodes, by what the rules found.");
    for (outcome, count) in [
        ("lawful", counts.lawful),
        ("breached", counts.breached),
        ("held", counts.held),
        ("unjudged", counts.unjudged),
    ] {
        starts.add(&[("outcome", outcome)], count as f64);
    }
    let mut breaches = Family::counter("allocation_breaches_total", "Allocations that broke a rule.");
    for rule in &counts.rules {
        let mode = if rule.audit { "audit" } else { "enforce" };
        breaches.add(&[("rule", &rule.rule), ("mode", mode)], rule.count as f64);
    }
    vec![
        starts,
        breaches,
        Family::counter(
            "allocation_hook_seconds_total",
            "The time that slurmctld spent in the allocation role's hook.",
        )
        .of(counts.hook_ns as f64 / 1e9),
        Family::counter("allocation_records_dropped_total", "Starts and ends that are missing from the log.")
            .of(counts.dropped as f64),
    ]
}
