//! Counts the refusals in `decisions.jsonl`.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use serde::Deserialize;

use crate::cluster::Text;
use crate::policy::Verdict;
use crate::record::decision::Outcome;
use crate::record::log::Reader;

#[derive(Deserialize)]
struct Decision {
    time: Timestamp,
    outcome: Outcome,
    #[serde(default)]
    retry: bool,
    rules: Vec<Text>,
    #[serde(default)]
    verdicts: Vec<Verdict>,
    #[serde(default)]
    audited: Vec<Text>,
}

/// The refusals of each rule within `period`, the most first.
pub fn refusals(mut reader: Reader, period: Range<i64>) -> Vec<(Text, u64)> {
    let mut counts = BTreeMap::<Text, u64>::new();
    for decision in std::iter::from_fn(|| reader.record::<Decision>()).flatten() {
        if decision.outcome == Outcome::Reject
            && !decision.retry
            && period.contains(&decision.time.as_second())
        {
            let refuses = |(rule, verdict): &(&Text, &Verdict)| {
                matches!(verdict, Verdict::Deny | Verdict::Error) && !decision.audited.contains(rule)
            };
            let rule = decision.rules.iter().zip(&decision.verdicts).rfind(refuses);
            *counts.entry(rule.map_or("(no rule)".into(), |(rule, _)| rule.clone())).or_default() += 1;
        }
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts
}
