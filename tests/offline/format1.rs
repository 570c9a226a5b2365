//! What real daemons wrote in format 1, which every later release must read.
//!
//! The files in tests/data/format-1 are a promise: when a test here fails, fix the code.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use gresgate::policy::{self, Policy};
use gresgate::record::decision::{self, Decisions};
use gresgate::record::grant::{self, Grant, Published};
use gresgate::record::log::Reader;
use gresgate::record::registration::Registration;
use gresgate::record::saved::SavedCluster;
use gresgate::record::snapshot::{QueueSnapshot, StatisticsSnapshot};
use gresgate::record::status::Status;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn gresgate(arguments: &[&str], file: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_gresgate")).args(arguments).arg(path(file)).output().unwrap()
}

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/format-1").join(name)
}

fn text(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}

/// Every value of `old` is in `new`, which may have gained fields.
fn assert_kept(old: &Value, new: &Value, place: &str) {
    match (old, new) {
        (Value::Object(fields), _) => {
            fields.iter().for_each(|(key, old)| assert_kept(old, &new[key], &format!("{place}.{key}")));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new, place));
        }
        _ => assert_eq!(old, new, "{place}"),
    }
}

/// Reads each line and writes it again, which shows a field that was passed over.
fn assert_read_whole<T: Serialize + DeserializeOwned>(name: &str) {
    let text = text(name);
    assert!(!text.is_empty());
    for line in text.lines() {
        let mut old: Value = serde_json::from_str(line).unwrap();
        // A job's demand is written for other tools. We work it out again, which the replay below checks.
        for job in ["job", "rewritten"] {
            old.get_mut(job).and_then(Value::as_object_mut).map(|job| job.remove("gpus"));
        }
        let read: T = serde_json::from_str(line).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_kept(&old, &serde_json::to_value(read).unwrap(), name);
    }
}

#[test]
fn each_kind_of_record_is_read_whole() {
    assert_read_whole::<decision::Record>("records/decisions.jsonl");
    assert_read_whole::<grant::Record>("records/grants.jsonl");
    assert_read_whole::<Registration>("records/nodes.jsonl");
    assert_read_whole::<Status>("records/status.json");
    assert_read_whole::<StatisticsSnapshot>("records/statistics.json");
    assert_read_whole::<QueueSnapshot>("records/queue.json");
}

#[test]
fn the_saved_state_is_read_whole() {
    assert_read_whole::<SavedCluster>("state/cluster.json");
    assert_read_whole::<Grant>("node/n1.job6");
    let extra = text("node/extra.json");
    let published = serde_json::to_value(Published::from_extra(&extra).unwrap()).unwrap();
    assert_kept(&serde_json::from_str(&extra).unwrap(), &json!({ "gresgate": published }), "extra");
}

#[test]
fn the_policy_decides_as_it_did() {
    let policy = Policy::parse("gresgate.toml", text("gresgate.toml").as_bytes()).unwrap();
    let log = path("records/decisions.jsonl");
    let lines = text("records/decisions.jsonl");
    let decisions: Vec<_> = Decisions::new(Reader::new(vec![log]).unwrap()).map(Result::unwrap).collect();
    assert_eq!(decisions.len(), 12);

    for ((record, cluster), line) in decisions.iter().zip(lines.lines()) {
        let decision = policy::decide(&policy, cluster.as_deref(), &record.submission(), &record.owner);
        let again = decision::Record::from(decision::Judged {
            time: record.time,
            sender: record.sender.unwrap_or(record.job.uid),
            submission: record.submission(),
            owner: record.owner.clone(),
            policy: &policy,
            cluster: cluster.as_deref().zip(record.cluster_id.as_deref()),
            decision,
        });
        let mut old: Value = serde_json::from_str(line).unwrap();
        // Only the writer adds the cluster, and a message may be worded better.
        old.as_object_mut().unwrap().retain(|key, _| key != "cluster" && key != "message");
        assert_kept(&old, &serde_json::to_value(again).unwrap(), line);
    }
}

#[test]
fn the_command_reads_the_records() {
    let diag = gresgate(&["diag", "--json", "--dir"], "records");
    let diag: Value = serde_json::from_slice(&diag.stdout).unwrap();
    assert!(diag["jobs"].as_array().unwrap().iter().any(|job| job["name"] == "tidy-up"), "{diag}");

    let audit = gresgate(&["audit"], "records/grants.jsonl");
    assert_eq!(audit.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&audit.stdout).contains("alice"));
}
