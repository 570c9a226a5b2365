//! A log's reader accounts for every line; whatever is read as a record can be written again and
//! shown; and a recorded decision can be replayed, whatever its job and cluster hold.
#![no_main]

use std::sync::LazyLock;

use gresgate::policy::Policy;
use gresgate::record::grant::Published;
use gresgate::record::log::Reader;
use gresgate::record::snapshot::{QueueSnapshot, StatisticsSnapshot};
use gresgate::record::{decision, grant, registration, saved, status};
use gresgate_fuzz::checked_decision;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tempfile::NamedTempFile;

static POLICIES: LazyLock<[Policy; 3]> = LazyLock::new(|| {
    let texts = [
        include_str!("../../tests/data/format-1/gresgate.toml"),
        include_str!("../../examples/cpus-from-gpus.toml"),
        include_str!("../../examples/fit-partitions.toml"),
    ];
    texts.map(|text| Policy::parse("fuzz.toml", text.as_bytes()).expect("a good policy"))
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(record) = read::<decision::Record>(bytes) {
        record.final_job();
        for policy in &*POLICIES {
            checked_decision(policy, record.cluster.as_deref(), &record);
        }
    } else if let Some(record) = read::<grant::Record>(bytes) {
        assert!(record.to_string().contains(&record.node));
    } else if let Some(snapshot) = read::<StatisticsSnapshot>(bytes) {
        snapshot.history.rates();
    } else {
        read::<registration::Registration>(bytes).map(|record| record.news.to_string());
        read::<saved::SavedCluster>(bytes);
        read::<status::Status>(bytes);
        read::<QueueSnapshot>(bytes);
        check_extra(&String::from_utf8_lossy(bytes));
        check_log(bytes);
    }
});

fn read<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let record: T = serde_json::from_slice(bytes).ok()?;
    let written = serde_json::to_string(&record).expect("a record can be written");
    let again: T = serde_json::from_str(&written).expect("what is written can be read");
    assert_eq!(serde_json::to_string(&again).ok(), Some(written));
    Some(record)
}

/// Publishing on a node keeps all else that its `extra` holds.
fn check_extra(extra: &str) {
    let ours = Published::from_extra(extra).unwrap_or_else(|| Published::new(&Default::default(), false));
    let Some(merged) = ours.merge_into(extra) else { return };
    assert_eq!(Published::from_extra(&merged).as_ref(), Some(&ours));
    if let Ok(Value::Object(before)) = serde_json::from_str(extra) {
        let after: Value = serde_json::from_str(&merged).expect("still JSON");
        assert!(before.iter().all(|(key, value)| key == "gresgate" || after[key] == *value));
    }
}

fn check_log(bytes: &[u8]) {
    let file = NamedTempFile::new_in("/dev/shm").expect("a scratch file");
    std::fs::write(&file, bytes).expect("a scratch file");
    let mut reader = Reader::new(vec![file.path().into()]).expect("the file is there");
    let read = std::iter::from_fn(|| reader.record::<IgnoredAny>()).filter(Result::is_ok).count();
    if !bytes.starts_with(b"\x1f") {
        let whole = |line: &&[u8]| serde_json::from_slice::<Value>(line).is_ok();
        assert!(read >= bytes.split(|&byte| byte == b'\n').filter(whole).count());
    }
}
