//! `gresgate devices`

use serde::Serialize;

use super::{Result, or_dash, status, tone};
use crate::cli::Outcome;
use crate::cli::output::{self, Table};
use crate::devices::{Configured, Inventory, Report};
use crate::node::Reports;
use crate::node::detect;
use crate::record::grant::{Event, FILE, MAX_LOG_BYTES, Record};
use crate::record::log::Log;
use crate::slurm::query;
use crate::slurm::spank::short_hostname;

#[derive(clap::Args)]
pub struct Args {
    /// The name that Slurm has for this machine [default: found in slurm.conf]
    node: Option<String>,
    /// Also add the result to the node's grants.jsonl, as slurmd does when it starts
    #[arg(long)]
    record: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Answer<'a> {
    node: Option<&'a str>,
    #[serde(flatten)]
    report: &'a Report,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (node, report) = self.look()?;
        if self.json {
            output::json(&Answer { node: node.as_deref(), report: &report })?;
        } else {
            print(&report)?;
            output::toned_line(
                tone(report.verdict),
                format_args!("{}: {report}", node.as_deref().unwrap_or("this machine")),
            )?;
        }
        Ok(status(report.verdict.is_fault()))
    }

    fn look(&self) -> Result<(Option<String>, Report)> {
        let needs_node = self.node.is_some() || self.record;
        if !needs_node && std::env::var_os("SLURM_CONF").is_none() && query::slurm_conf_path().is_err() {
            output::note("there is no slurm.conf to compare with");
            return Ok((None, Inventory::new(Configured::default(), detect(None)).judge()));
        }
        let reports = Reports::open()?;
        let Some(node) = self.node(&reports)? else {
            let message = format!("{} has no node on this machine", reports.survey.slurm_conf.display());
            if needs_node {
                return Err(format!("{message}\nhelp: name the node").into());
            }
            output::note(message);
            let detection = detect(Some(&reports.survey.slurm_conf));
            return Ok((None, Inventory::new(Configured::default(), detection).judge()));
        };
        let report = reports.look(&node)?;
        if self.record {
            let mut log = Log::new(&reports.site(&node).log_dir, FILE, MAX_LOG_BYTES);
            log.append(&Record::now(&node, Event::Node(report.clone())))?;
        }
        Ok((Some(node), report))
    }

    fn node(&self, reports: &Reports) -> Result<Option<String>> {
        let Some(node) = &self.node else {
            if let [first, _, ..] = reports.local.as_slice() {
                output::note(format_args!("several nodes run on this machine; this is {first}"));
            }
            let dynamic = || Some(short_hostname()).filter(|host| reports.state(host).is_some());
            return Ok(reports.local.first().cloned().or_else(dynamic));
        };
        if !reports.local.is_empty() && !reports.is_local(node) && reports.survey.conf.node(node)?.is_some() {
            output::note(format_args!("{node} is another machine; these are the GPUs of this one"));
        }
        Ok(Some(node.clone()))
    }
}

fn print(report: &Report) -> std::io::Result<()> {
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
