//! A policy is refused with a place, or judges every job. Input that does not begin with `version`
//! is taken for a condition, which must hold exactly where its negation does not.
#![no_main]

use std::sync::LazyLock;

use gresgate::policy::{BUILTIN_RULE, Policy, Verdict};
use gresgate::record::decision::Record;
use gresgate_fuzz::checked_decision;

/// Real requests. The first holds the cluster.
static RECORDS: LazyLock<Vec<Record>> = LazyLock::new(|| {
    let log = include_str!("../../tests/data/format-1/records/decisions.jsonl");
    log.lines().map(|line| serde_json::from_str(line).expect("a fixture")).collect()
});

const DEFINITIONS: &str = r#"version = 1
tables.cpus = { a100 = 8, h100 = 12 }
tables.queues = { gpu = { time = "2:00:00", memory = "64G", models = ["a100"] } }
let.gpus = "job.gpus.asked"
"#;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.starts_with(b"version") {
        check_policy(bytes);
    } else if let Ok(condition) = str::from_utf8(bytes) {
        check_condition(condition);
    }
});

fn load(bytes: &[u8]) -> Option<Policy> {
    let loaded = Policy::parse("fuzz.toml", bytes).map_err(|faults| {
        let lines = faults.lines();
        assert!(!lines.is_empty() && lines.iter().all(|line| line.starts_with("fuzz.toml:")), "{lines:?}");
        assert!(!faults.to_string().contains('\x1b'));
    });
    loaded.ok()
}

fn check_policy(bytes: &[u8]) {
    let Some(policy) = load(bytes) else { return };
    for record in &*RECORDS {
        checked_decision(&policy, RECORDS[0].cluster.as_deref(), record);
    }
    checked_decision(&policy, None, &RECORDS[0]);
}

fn check_condition(condition: &str) {
    let with = |when: &str| {
        let when = serde_json::Value::from(when);
        load(format!("{DEFINITIONS}[[rule]]\nname = 'r'\nwhen = {when}\nwarn = 'w'\n").as_bytes())
    };
    let Some(plain) = with(condition) else { return };
    let Some(negated) = with(&format!("!({condition}\n)")) else { return };
    for record in &*RECORDS {
        let verdicts = [&plain, &negated].map(|policy| {
            let decision = checked_decision(policy, RECORDS[0].cluster.as_deref(), record);
            decision.fired.iter().find(|fired| fired.rule > 0).map(|fired| fired.verdict)
        });
        // The others are exempt, judged once for each partition, or judged against the old job.
        let judged_once = !record.privileged
            && record.update.is_none()
            && record.job.partition_names().count() <= 1
            && !record.rules.iter().any(|rule| rule == BUILTIN_RULE);
        let opposed = matches!(
            verdicts,
            [Some(Verdict::Warn), None]
                | [None, Some(Verdict::Warn)]
                | [Some(Verdict::Error), Some(Verdict::Error)]
        );
        assert!(
            opposed || !judged_once || condition.contains("update") || condition.contains("old"),
            "{verdicts:?}"
        );
    }
}
