//! `gresgate usage`.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, iter};

use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::inputs::Records;
use super::outcome::Result;
use super::output::{self, Table, Tone};
use super::period::Period;
use super::{Outcome, scope};
use crate::record::log::{ReadError, Reader, with_rotated};
use crate::record::{allocation, capacity, decision};
use crate::slurm::query::{self, Jobs};
use crate::usage::hours::{self, By, Hours, Row, Sweep, Usage};
use crate::usage::page::Page;
use crate::{counted, printable};

/// More lines that cannot be read are only counted.
const ERRORS_SHOWN: u64 = 10;

/// Add up the GPU-hours that jobs used and stranded, and those lost to bad GPUs
///
/// The figures come from the allocation role's records, and need no slurmdbd.
#[derive(clap::Args)]
pub struct Args {
    /// What each row stands for
    #[arg(long, value_enum, default_value = "user")]
    by: By,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    records: Records,
    /// Print JSON: an object for each row
    #[arg(long, group = "format")]
    json: bool,
    /// Print CSV
    #[arg(long, group = "format")]
    csv: bool,
    /// Write a page with charts to this file
    #[arg(long, value_name = "FILE", group = "format")]
    html: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (directory, now) = (self.records.directory()?, Timestamp::now().as_second());
        let since = self.period.since.map(Timestamp::as_second);
        let until = self.period.until.map_or(now + 1, Timestamp::as_second).min(now + 1);
        if since.is_some_and(|since| since >= until) {
            return Err("--since must be earlier than --until, and than now".into());
        }
        let mut notes = vec![];
        let usage = self.add_up(&directory, since, until, &mut notes)?;
        notes.extend(caveats(&usage, since));
        let rows = usage.ledger.rows(self.by);
        if let Some(file) = &self.html {
            let decisions = Reader::new(with_rotated(&directory.join(decision::FILE))).ok();
            let refusals = decisions.map(|reader| hours::refusals(reader, since.unwrap_or(i64::MIN)..until));
            let page = Page {
                cluster: &usage.cluster,
                ledger: &usage.ledger,
                refusals,
                notes: &notes,
                zone: TimeZone::system(),
            };
            fs::write(file, page.html())
                .map_err(|error| format!("cannot write {}: {error}", file.display()))?;
        } else if self.json {
            output::json(&rows)?;
        } else if self.csv {
            print_csv(&rows)?;
        } else {
            self.print(&usage, &rows)?;
        }
        notes.iter().for_each(output::note);
        Ok(ExitCode::SUCCESS)
    }

    fn add_up(
        &self,
        directory: &Path,
        since: Option<i64>,
        until: i64,
        notes: &mut Vec<String>,
    ) -> Result<Usage> {
        let open = |name| match Reader::new(with_rotated(&directory.join(name))) {
            Err(error) if error.kind() == ErrorKind::NotFound && directory.is_dir() => Reader::new(vec![]),
            opened => opened,
        };
        let (mut reader, mut capacities) =
            (open(allocation::FILE).map_err(denied)?, open(capacity::FILE).map_err(denied)?);
        let mut sweep = Sweep::new(since, until, iter::from_fn(|| capacities.record()).flatten());
        // It draws only on a terminal.
        let progress = ProgressBar::new(reader.total_bytes())
            .with_style(ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?);
        let (mut lines, mut unreadable) = (0_u64, 0);
        while let Some(read) = sweep.read(&mut reader) {
            match read {
                Ok(()) => {}
                Err(ReadError::File(error)) if error.kind() == ErrorKind::PermissionDenied => {
                    return Err(denied(error).into());
                }
                Err(error) => {
                    unreadable += 1;
                    if unreadable <= ERRORS_SHOWN {
                        progress.suspend(|| output::note(error));
                    }
                }
            }
            lines += 1;
            if lines.is_multiple_of(4096) {
                progress.set_position(reader.read_bytes());
            }
        }
        progress.finish_and_clear();
        if unreadable > 0 && unreadable == lines {
            return Err(format!("{} holds no record of an allocation", reader.path().display()).into());
        }
        notes.extend(
            (unreadable > 0)
                .then(|| format!("{} of the records could not be read.", counted(unreadable, "line"))),
        );
        // Records in another directory may be another cluster's.
        let running = self.records.is_own().then(running_jobs).flatten();
        Ok(sweep.finish(Timestamp::now().as_second(), |job_id| {
            running.as_ref().map(|jobs| jobs.contains(&job_id))
        }))
    }

    fn print(&self, usage: &Usage, rows: &[Row]) -> io::Result<()> {
        let (total, period) = (usage.ledger.total(), &usage.ledger.period);
        if rows.is_empty() {
            return output::line("No GPU is on record for this period.");
        }
        output::line(format_args!("GPU-hours from {} to {}", local(period.start), local(period.end)))?;
        let heading = ["USER", "ACCOUNT", "GROUP", "PARTITION", "NODE"][self.by as usize];
        let mut table = Table::new([heading, ">JOBS", ">GPU-HOURS", ">STRANDED", ">LOST", "BY TYPE"]);
        let has_losses = matches!(self.by, By::Node | By::Partition);
        for (row, is_total) in rows.iter().map(|row| (row, false)).chain([(&total, true)]) {
            let types =
                Vec::from_iter(row.by_type.iter().map(|(name, hours)| format!("{name}:{hours}"))).join(" ");
            let lost = if has_losses || is_total { row.lost().to_string() } else { "-".into() };
            let tone = if is_total { Tone::Heading } else { Tone::Plain };
            table.toned_row(
                tone,
                [&row.name, &row.jobs, &row.gpu_hours, &row.stranded_gpu_hours, &lost, &types],
            );
        }
        table.print()?;
        let Row {
            missing_gpu_hours: missing, unhealthy_gpu_hours: unhealthy, fenced_gpu_hours: fenced, ..
        } = total;
        output::lines(
            (total.lost().0 > 0.0)
                .then(|| format!("Lost: {missing} missing, {unhealthy} unhealthy, {fenced} fenced")),
        )
    }
}

fn denied(error: io::Error) -> String {
    let help = "\nhelp: root and SlurmUser can read the records; run this as one of them";
    format!("{error}{}", if error.kind() == ErrorKind::PermissionDenied { help } else { "" })
}

/// `None` if slurmctld does not answer, or does not show us every job.
fn running_jobs() -> Option<HashSet<u32>> {
    query::connect().ok().filter(|config| !config.private_jobs || scope::is_privileged(config))?;
    Some(
        Jobs::load()
            .ok()?
            .iter()
            .filter(|job| job.has_started() || job.is_completing())
            .map(|job| job.id())
            .collect(),
    )
}

/// What the reader of the figures must know.
fn caveats(usage: &Usage, since: Option<i64>) -> Vec<String> {
    let Some(first) = usage.first else {
        return vec![
            "No allocation is on record. slurmctld keeps these records with PrEpPlugins=script,gresgate."
                .into(),
        ];
    };
    let (total, start) = (usage.ledger.total(), usage.ledger.period.start);
    let jobs = |count, sentence: &str| (count > 0).then(|| format!("{}: {sentence}.", counted(count, "job")));
    let capacity = match usage.first_capacity {
        None => {
            Some("The capacity of the nodes is not on record, so no GPU counts as stranded or lost.".into())
        }
        Some(known) => (known > start + 60)
            .then(|| format!("Capacity, and stranded and lost GPUs, are known only from {}.", local(known))),
    };
    let silent =
        "Some GPU nodes do not have publish=extra, so their missing and unhealthy GPUs are not counted.";
    let suspended = total.suspended_gpu_hours;
    let notes = [
        since.filter(|&since| since < first).map(|since| {
            format!("The records do not reach back to {}: the first is from {}.", local(since), local(first))
        }),
        capacity,
        usage.has_silent_nodes.then(|| silent.into()),
        jobs(total.running, "still running, and counted up to the end of the period"),
        jobs(total.end_lost, "no end is on record, so counted up to the time limit"),
        jobs(total.estimated, "resized, or suspended across the edge of the period, so estimated"),
        jobs(usage.uncounted, "shards or MPS on a node of unknown capacity, so not counted"),
        (suspended.0 > 0.0).then(|| format!("Suspended jobs held GPUs for a further {suspended} GPU-hours.")),
    ];
    notes.into_iter().flatten().collect()
}

fn local(time: i64) -> String {
    Timestamp::from_second(time)
        .unwrap_or_default()
        .to_zoned_datetime(TimeZone::system())
        .strftime("%F %R")
        .to_string()
}

fn print_csv(rows: &[Row]) -> Result<()> {
    let types = BTreeSet::from_iter(rows.iter().flat_map(|row| row.by_type.keys()));
    let hours = [
        "gpu_hours",
        "stranded_gpu_hours",
        "suspended_gpu_hours",
        "capacity_gpu_hours",
        "missing_gpu_hours",
        "unhealthy_gpu_hours",
        "fenced_gpu_hours",
    ];
    let headings = ["name"]
        .into_iter()
        .chain(hours)
        .chain(["jobs", "running", "end_lost", "estimated"])
        .map(String::from);
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(headings.chain(types.iter().map(|name| format!("gpu_hours:{}", printable(name)))))?;
    for row in rows {
        let own = [
            row.gpu_hours,
            row.stranded_gpu_hours,
            row.suspended_gpu_hours,
            row.capacity_gpu_hours,
            row.missing_gpu_hours,
            row.unhealthy_gpu_hours,
            row.fenced_gpu_hours,
        ];
        let number = |hours: Hours| hours.rounded().to_string();
        let counts = [row.jobs, row.running, row.end_lost, row.estimated].map(|count| count.to_string());
        let by_type = types.iter().map(|name| number(row.by_type.get(*name).copied().unwrap_or_default()));
        csv.write_record(iter::once(cell(&row.name)).chain(own.map(number)).chain(counts).chain(by_type))?;
    }
    Ok(io::Write::write_all(&mut io::stdout(), &csv.into_inner()?)?)
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
fn cell(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into() }
}
