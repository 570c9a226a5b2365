//! `gresgate audit`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime, civil};

use super::{Result, status};
use crate::cli::Outcome;
use crate::cli::output::{self};
use crate::counted;
use crate::devices::Verdict;
use crate::hostlist::HostList;
use crate::node::{Reports, expand};
use crate::record::grant::{Event, FILE, Record};
use crate::record::log::{ReadError, Reader, with_rotated};

/// Unreadable lines that are named one by one.
const NAMED_FAULTS: u64 = 5;

#[derive(clap::Args)]
pub struct Args {
    /// Grant logs, or directories that hold them; rotated files are read too
    /// [default: the log_dir of plugstack.conf, and a look at this machine's GPUs now]
    #[arg(value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// From this time on: 2026-03-01, 2026-03-01T14:00, or an age such as 24h or 7d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
    /// Only these nodes, as a node list
    #[arg(long, value_name = "NODES", value_parser = HostList::parse)]
    node: Option<HostList>,
    /// Only the jobs of this user, by name or number
    #[arg(long)]
    user: Option<String>,
    /// Only this job
    #[arg(long, value_name = "ID")]
    job: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Tally {
    read: u64,
    matched: u64,
    unverified: u64,
    findings: u64,
    bad_lines: u64,
    bad_files: u64,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (logs, now) =
            if self.logs.is_empty() { of_this_cluster()? } else { (self.logs.clone(), Vec::new()) };
        let mut reader = Reader::new(files(&logs)?)?;
        let mut tally = Tally::default();
        let records = std::iter::from_fn(|| reader.record()).chain(now.into_iter().map(Ok));
        let findings = records.filter_map(|record| tally.sift(record, &self));
        if self.json {
            output::json_list(findings)?;
        } else {
            let zone = TimeZone::system();
            let line = |record: Record| {
                format!("{} {record}", record.time.to_zoned_datetime(zone.clone()).strftime("%FT%T"))
            };
            output::lines(findings.map(line))?;
        }
        tally.conclude()
    }

    fn admits(&self, record: &Record) -> bool {
        let is_of_job = match &record.event {
            Event::Node(_) => self.user.is_none() && self.job.is_none(),
            Event::Grant(grant) => {
                let owns = |user: &String| {
                    grant.user.as_ref() == Some(user) || grant.uid.is_some_and(|uid| user.parse() == Ok(uid))
                };
                self.job.is_none_or(|job| job == grant.job_id) && self.user.as_ref().is_none_or(owns)
            }
        };
        is_of_job
            && self.since.is_none_or(|since| record.time >= since)
            && self.until.is_none_or(|until| record.time < until)
            && self.node.as_ref().is_none_or(|nodes| nodes.contains(&record.node))
    }
}

impl Tally {
    /// Counts what was read, and returns it if it is a finding.
    fn sift(&mut self, record: std::result::Result<Record, ReadError>, filter: &Args) -> Option<Record> {
        let record = record.map_err(|fault| self.fault(&fault)).ok()?;
        self.read += 1;
        if !filter.admits(&record) {
            return None;
        }
        self.matched += 1;
        self.unverified += u64::from(record.verdict() == Verdict::Unverified);
        self.findings += u64::from(record.verdict().is_fault());
        record.verdict().is_fault().then_some(record)
    }

    fn fault(&mut self, fault: &ReadError) {
        match fault {
            ReadError::Line { .. } => self.bad_lines += 1,
            ReadError::File(_) => self.bad_files += 1,
        }
        if self.bad_lines <= NAMED_FAULTS || matches!(fault, ReadError::File(_)) {
            output::note(fault);
        }
    }

    fn conclude(&self) -> Outcome {
        if self.read == 0 && self.bad_lines > 0 {
            return Err("no line is a record of grants.jsonl".into());
        }
        let mut summary =
            format!("{} in {}", counted(self.findings, "finding"), counted(self.matched, "record"));
        for (count, what) in [(self.unverified, "unverified"), (self.bad_lines, "unreadable")] {
            if count > 0 {
                summary += &format!(", {count} {what}");
            }
        }
        // cron mails whatever is printed, so a clean run there says nothing.
        if self.findings + self.bad_lines > 0 || io::IsTerminal::is_terminal(&io::stderr()) {
            output::note(summary);
        }
        Ok(status(self.findings + self.bad_files > 0))
    }
}

/// The logs that can be read from here, and a record of each local node as it is now. A lost card
/// can keep slurmd from starting, and then no log tells of it.
fn of_this_cluster() -> Result<(Vec<PathBuf>, Vec<Record>)> {
    let reports = Reports::open()?;
    let nodes = reports.survey.conf.nodes().flat_map(|entry| expand(&entry, "NodeName"));
    let directories: BTreeSet<_> = nodes.map(|node| reports.site(&node).log_dir).collect();
    let has_log = |log: &PathBuf| with_rotated(log).iter().any(|file| file.try_exists().unwrap_or(true));
    let logs: Vec<_> = directories.iter().map(|directory| directory.join(FILE)).filter(has_log).collect();
    let now = |node: &String| Ok(Record::now(node, Event::Node(reports.look(node)?)));
    let now = reports.local.iter().map(now).collect::<Result<Vec<_>>>()?;
    if logs.is_empty() {
        let absent = format!(
            "there is no {}",
            directories.first().map_or(FILE.into(), |directory| directory.join(FILE)).display()
        );
        if now.is_empty() {
            return Err(format!("{absent}\nhelp: name the logs, or run this on a node").into());
        }
        output::note(absent);
    }
    Ok((logs, now))
}

/// Each file once, with the rotated ones before the current.
fn files(logs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for log in logs {
        files.extend(if log.is_dir() { in_directory(log)? } else { with_rotated(log) });
    }
    let mut seen = BTreeSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(files)
}

/// The log in `directory`, and those in a directory for each node below it.
fn in_directory(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory).map_err(|error| format!("{}: {error}", directory.display()))?;
    let below: BTreeSet<_> =
        entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
    let logs = [directory.to_owned()]
        .into_iter()
        .chain(below)
        .flat_map(|directory| with_rotated(&directory.join(FILE)));
    let files: Vec<_> = logs.filter(|file| file.try_exists().unwrap_or(true)).collect();
    if files.is_empty() { Err(format!("{} holds no {FILE}", directory.display()).into()) } else { Ok(files) }
}

fn moment(text: &str) -> std::result::Result<Timestamp, &'static str> {
    let local = || text.parse::<civil::DateTime>()?.to_zoned_datetime(TimeZone::system());
    let ago = || ZonedDateTime::now().checked_sub(text.parse::<Span>()?.abs());
    let zoned = || local().or_else(|_| ago()).map(|time| time.timestamp());
    text.parse()
        .or_else(|_| zoned())
        .map_err(|_| "expected 2026-03-01, 2026-03-01T14:00, or an age such as 24h or 7d")
}
