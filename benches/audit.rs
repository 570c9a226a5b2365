//! The memory and the time that `gresgate audit` takes for ten million records.

#![allow(clippy::unwrap_used)]

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{Command, Stdio};
use std::thread;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::stat::Mode;
use nix::sys::time::TimeValLike;

const RECORDS: usize = 10_000_000;

/// Every tenth is a finding, and no two have the same job.
fn write_record(log: &mut impl Write, job: usize) {
    let (verdict, node) = (if job.is_multiple_of(10) { "missing" } else { "ok" }, job % 5000);
    writeln!(
        log,
        r#"{{"v":1,"time":"2026-03-01T12:00:00.123456789Z","node":"n{node}","event":"grant","job_id":{job},"uid":2001,"user":"alice","phase":"start","granted":{{"a100":1}},"detected":{{"a100":4}},"verdict":"{verdict}","devices":[{{"index":0,"type":"a100","files":["/dev/nvidia0"],"uuid":"GPU-1c9e7a52-0d3b-4c8e-9f61-{node:012}","bus":"0000:07:00.0","model":"nvidia_a100-sxm4-40gb","verdict":"{verdict}"}}]}}"#
    )
    .unwrap();
}

fn main() {
    // The log is a named pipe, as a file of it would take 4 GB of disk.
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("grants.jsonl");
    nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_gresgate"));
    let mut audit =
        command.arg("audit").arg(&path).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    thread::spawn(move || {
        let mut log = BufWriter::with_capacity(1 << 16, File::create(path).unwrap());
        (0..RECORDS).for_each(|job| write_record(&mut log, job));
    });
    let findings = BufReader::new(audit.stdout.take().unwrap()).lines().count();
    assert_eq!((audit.wait().unwrap().code(), findings), (Some(1), RECORDS / 10));

    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    let seconds = (usage.user_time() + usage.system_time()).num_milliseconds() as f64 / 1e3;
    let megabytes = usage.max_rss() as f64 / 1024.0;
    println!(
        "audit: {RECORDS} records, {findings} findings: {megabytes:.1} MB at most, {seconds:.1} s of CPU"
    );
    assert!(megabytes < 100.0);
}
