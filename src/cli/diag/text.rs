//! `diag` for a person.

use std::io;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::report::{Controller, Health, RecentRpcs, Report};
use crate::cli::output::{self, Table, Tone};
use crate::record::snapshot::{QUEUE_EVERY_S, QueuePolling};

/// The rows of each table of rates. JSON has them all.
const BUSIEST: usize = 10;

pub fn print(report: &Report) -> io::Result<()> {
    print_summary(report)?;

    let recent = &report.recent;
    if recent.seconds > 0.0 {
        section(format!("Busiest in the last {} on record", span(recent.seconds.round() as i64)))?;
        print_rates("RPC", &recent.rpc_by_type, recent.seconds, |key| &key.name)?;
        output::line("")?;
        print_rates("USER", &recent.rpc_by_user, recent.seconds, |key| &key.user)?;
    }

    section("RPCs since slurmctld started or was reset (times in microseconds)".into())?;
    let mut table = Table::new(["RPC", ">NUMBER", ">COUNT", ">AVE_TIME", ">TOTAL_TIME"]);
    for rpcs in &report.rpc_by_type {
        table.row([&rpcs.key.name, &rpcs.key.id, &rpcs.count, &rpcs.ave_time, &rpcs.total_time]);
    }
    table.print()?;
    output::line("")?;
    let mut table = Table::new(["USER", ">UID", ">COUNT", ">AVE_TIME", ">TOTAL_TIME"]);
    for rpcs in &report.rpc_by_user {
        table.row([&rpcs.key.user, &rpcs.key.uid, &rpcs.count, &rpcs.ave_time, &rpcs.total_time]);
    }
    table.print()?;

    report.queue_age_s.map_or(Ok(()), |age_s| print_queue(report, age_s))
}

fn section(title: String) -> io::Result<()> {
    output::line("")?;
    output::toned_line(Tone::Heading, title)
}

fn print_summary(report: &Report) -> io::Result<()> {
    let Controller { state, host, pid } = &report.controller;
    let verdict = match state {
        Health::Running => "is alive",
        Health::Stopped => "is stopped, by a signal or a debugger",
        Health::NotAnswering => "is running but does not answer: hung or overloaded",
        Health::Dead => "is dead",
        Health::Unknown => "is silent, and out of sight from here",
    };
    let tone = if report.alive { Tone::Good } else { Tone::Bad };
    output::toned_line(tone, format_args!("slurmctld on {host} (pid {pid}) {verdict}"))?;
    let load = &report.load;
    output::lines([
        format!("Statistics: {} old ({})", span(report.age_s), local(report.time, "%F %T")),
        format!("Queue:      {}", queue_state(report)),
        format!(
            "Threads:    {}, agent queue {}, slurmdbd queue {}",
            load.server_threads, load.agent_queue, load.dbd_agent_queue
        ),
        format!("Jobs:       {} running, {} pending", load.jobs_running, load.jobs_pending),
        format!(
            "Last cycle: scheduler {} us, backfill {} us",
            load.last_schedule_time, load.last_backfill_time
        ),
    ])
}

fn queue_state(report: &Report) -> String {
    let age = report.queue_age_s.map_or("no snapshot".into(), |age_s| format!("{} old", span(age_s)));
    match &report.queue_polling {
        QueuePolling::On { every_s: ..=QUEUE_EVERY_S } => age,
        QueuePolling::On { every_s } => {
            format!("{age}; backed off to every {every_s} s, as it is costly")
        }
        QueuePolling::TooLong { jobs, limit } => {
            format!("{age}; not taken: {jobs} jobs, and records.queue_limit is {limit}")
        }
        QueuePolling::Failing { error } => format!("{age}; {error}"),
    }
}

fn print_rates<K>(
    heading: &str,
    rates: &[RecentRpcs<K>],
    seconds: f64,
    name: impl Fn(&K) -> &str,
) -> io::Result<()> {
    let mut table = Table::new([heading, ">COUNT", ">PER_S", ">PEAK_PER_S", "PEAK_AT", ">BUSY"]);
    for rate in rates.iter().take(BUSIEST) {
        table.row([
            &name(&rate.rpcs.key),
            &rate.rpcs.count,
            &format_args!("{:.1}", rate.per_s),
            &format_args!("{:.1}", rate.peak_per_s),
            &local(rate.peak_time, "%T"),
            &format_args!("{:.1}%", rate.rpcs.total_time as f64 / 1e4 / seconds),
        ]);
    }
    table.print()
}

fn print_queue(report: &Report, age_s: i64) -> io::Result<()> {
    section(format!("Queue {} ago: {}", span(age_s), crate::counted(report.jobs.len() as u64, "job")))?;
    let mut table =
        Table::new(["JOBID", "PARTITION", "USER", "NAME", ">NODES", "STATE", "REASON", "NODELIST"]);
    for row in &report.jobs {
        let job = &row.job;
        table.row([
            &job.label,
            &job.partition,
            &row.user,
            &job.name,
            &job.nodes,
            &job.state,
            &job.reason,
            &job.node_list,
        ]);
    }
    table.print()
}

/// Such as `9m 50s`.
fn span(seconds: i64) -> String {
    format!("{:#}", SignedDuration::from_secs(seconds))
}

fn local(time: Timestamp, format: &str) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}
