//! How the subcommands about GPUs print what they found.

use std::process::ExitCode;

use serde::Serialize;

use crate::cli::output::{self, Table, Tone};
use crate::devices::{Gpu, Report, Verdict};

#[derive(Serialize)]
struct Answer<'a> {
    node: Option<&'a str>,
    #[serde(flatten)]
    report: &'a Report,
}

pub fn status(finding: bool) -> ExitCode {
    if finding { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

pub fn tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Ok => Tone::Plain,
        Verdict::Unverified => Tone::Warning,
        Verdict::WrongType | Verdict::Unhealthy | Verdict::Missing => Tone::Bad,
    }
}

/// A table's cell for what may be unknown.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// As JSON, or as a table of the GPUs and a line that sums them up.
pub fn report(node: Option<&str>, report: &Report, json: bool) -> std::io::Result<()> {
    if json {
        return output::json(&Answer { node, report });
    }
    table(report)?;
    output::toned_line(tone(report.verdict), format_args!("{}: {report}", node.unwrap_or("this machine")))?;
    let faulty: Vec<_> = report.unconfigured.iter().filter(|gpu| gpu.verdict.is_fault()).cloned().collect();
    output::lines(Gpu::complaints(&faulty).iter().map(|complaint| format!("not configured: {complaint}")))
}

fn table(report: &Report) -> std::io::Result<()> {
    if report.devices.is_empty() && report.unconfigured.is_empty() {
        return Ok(());
    }
    let mut table = Table::new([">IDX", "TYPE", "FILE", "MODEL", "UUID", "BUS", "VERDICT"]);
    for gpu in report.devices.iter().chain(&report.unconfigured) {
        let files = or_dash(Some(gpu.files.join(",")).filter(|files| !files.is_empty()));
        let [model, uuid, bus] = [&gpu.model, &gpu.uuid, &gpu.bus].map(|text| or_dash(text.as_ref()));
        let verdict = gpu.index.map_or_else(|| "not configured".into(), |_| gpu.verdict.to_string());
        let kind = or_dash(gpu.index.map(|_| &gpu.kind));
        table.toned_row(
            tone(gpu.verdict),
            [&or_dash(gpu.index), &kind, &files, &model, &uuid, &bus, &verdict],
        );
    }
    table.print()
}
