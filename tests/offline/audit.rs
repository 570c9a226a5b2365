//! `gresgate audit` on logs that were gathered from nodes.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output};

use flate2::write::GzEncoder;
use serde_json::{Value, json};

/// Only the fields that every record has, and the user.
fn grant(job: u32, node: &str, verdict: &str) -> String {
    let (user, uid) = if job == 2 { ("bob", 2002) } else { ("ali\x1bce", 2001) };
    let record = json!({"v": 1, "time": format!("2026-03-0{job}T12:00:00Z"), "event": "grant", "node": node, "job_id": job,
        "user": user, "uid": uid, "granted": {"a100": 2}, "detected": {"a100": 1}, "verdict": verdict});
    format!("{record}\n")
}

fn logs() -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    ["n1", "n2"].iter().for_each(|node| fs::create_dir(path(node)).unwrap());
    let mut oldest =
        GzEncoder::new(fs::File::create(path("n1/grants.jsonl.2.gz")).unwrap(), Default::default());
    oldest.write_all(grant(1, "n1", "missing").as_bytes()).unwrap();
    oldest.finish().unwrap();
    fs::write(path("n1/grants.jsonl.1"), grant(2, "n1", "wrong_type")).unwrap();
    fs::write(
        path("n1/grants.jsonl"),
        grant(3, "n1", "ok") + &grant(4, "n1", "unverified") + "{\"v\":1,\"ti",
    )
    .unwrap();
    fs::write(path("n2/grants.jsonl"), grant(5, "n2", "missing")).unwrap();
    directory
}

fn audit(directory: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gresgate"));
    command.arg("audit").args(arguments.split(' ')).current_dir(directory).env("TZ", "UTC").output().unwrap()
}

#[test]
fn filters_choose_among_rotated_logs() {
    let directory = logs();
    for (arguments, jobs) in [
        (".", vec![1, 2, 5]),
        ("n1/grants.jsonl n1/grants.jsonl.1", vec![1, 2]),
        (". --node n[2-9]", vec![5]),
        (". --user bob", vec![2]),
        (". --user 2001", vec![1, 5]),
        (". --job 1", vec![1]),
        (". --job 3", vec![]),
        (". --since 2026-03-02 --until 2026-03-05T12:00", vec![2]),
        (". --since 2026-03-02T13:00:01+01:00", vec![5]),
        (". --until 100y", vec![]),
    ] {
        let output = audit(directory.path(), &format!("--json {arguments}"));
        let found: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            found.iter().map(|record| record["job_id"].clone()).collect::<Vec<_>>(),
            jobs,
            "{arguments}"
        );
        assert_eq!(output.status.code(), Some(i32::from(!jobs.is_empty())), "{arguments}");
    }
}

#[test]
fn a_finding_says_who_where_and_when() {
    let output = audit(logs().path(), "n2");
    let line = "2026-03-05T12:00:00 job 5 of ali\\u{1b}ce on n2: granted a100:2, detected a100:1: missing\n";
    assert_eq!(String::from_utf8_lossy(&output.stdout), line);
}

#[test]
fn what_is_no_grant_log_is_not_a_clean_audit() {
    let directory = logs();
    fs::write(directory.path().join("other"), "text\n").unwrap();
    fs::create_dir(directory.path().join("empty")).unwrap();
    for (arguments, code, message) in [
        ("other", 1, "no line is a record"),
        ("gone", 1, "gone: No such file"),
        ("empty", 1, "holds no"),
        (". --since soon", 2, "24h"),
    ] {
        let output = audit(directory.path(), arguments);
        assert_eq!(output.status.code(), Some(code));
        assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{output:?}");
    }
}
