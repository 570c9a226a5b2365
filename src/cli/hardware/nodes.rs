//! `gresgate nodes`

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Result, or_dash, status, tone};
use crate::cli::Outcome;
use crate::cli::output::{self, Table};
use crate::devices::{Counts, Gpu, Report, Verdict};
use crate::hostlist::HostList;
use crate::node::{Reports, gres_counts};
use crate::slurm::query::{self, Node, Nodes};

#[derive(clap::Args)]
pub struct Args {
    /// Only these nodes, as a node list
    nodes: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    node: String,
    #[serde(rename = "type")]
    kind: String,
    configured: u64,
    /// `None` where the node has not reported.
    detected: Option<u64>,
    allocated: u64,
    verdict: Verdict,
    /// What is wrong, in words.
    faults: Vec<String>,
}

impl Args {
    pub fn run(self) -> Outcome {
        let wanted = self.nodes.as_deref().map(HostList::parse).transpose()?;
        query::connect()?;
        let (mut nodes, reports) = (Nodes::load()?.list, Reports::open()?);
        if let Some(wanted) = wanted {
            nodes.retain(|node| wanted.contains(&node.name));
            let known: BTreeSet<_> = nodes.iter().map(|node| node.name.as_str()).collect();
            if let Some(unknown) = wanted.iter().find(|name| !known.contains(name.as_str())) {
                return Err(format!("slurmctld has no node {unknown}").into());
            }
        }
        let mut all = Vec::new();
        for node in &nodes {
            all.extend(rows(node, &reports)?);
        }
        if self.json {
            output::json(&all)?
        } else {
            print(&all)?
        }
        Ok(status(all.iter().any(|row| row.verdict.is_fault())))
    }
}

fn rows(node: &Node, reports: &Reports) -> Result<Vec<Row>> {
    // Of a node that it refuses, the controller shows the GPUs that the node reported.
    let written = node.state.is_invalid().then(|| reports.survey.configured(&node.name, None).ok()).flatten();
    let configured = written.map_or_else(|| gres_counts(&node.gres), |written| Ok(written.counts()))?;
    let allocated = gres_counts(&node.gres_used)?;
    if configured.is_empty() {
        return Ok(Vec::new());
    }
    let report = reports.find(&node.name, &node.extra)?;
    let detected =
        report.as_ref().filter(|report| report.verdict != Verdict::Unverified).map(|report| &report.detected);
    let kinds: BTreeSet<_> = configured.keys().chain(detected.into_iter().flat_map(Counts::keys)).collect();
    let row = |kind: &String| {
        let of = |counts: &Counts| counts.get(kind).copied().unwrap_or(0);
        let (verdict, faults) = judge(node, kind, of(&configured), report.as_ref());
        let (configured, detected, allocated) = (of(&configured), detected.map(of), of(&allocated));
        Row {
            node: node.name.to_string(),
            kind: kind.clone(),
            configured,
            detected,
            allocated,
            verdict,
            faults,
        }
    };
    Ok(kinds.into_iter().map(row).collect())
}

fn judge(node: &Node, kind: &str, configured: u64, report: Option<&Report>) -> (Verdict, Vec<String>) {
    let Some(report) = report else {
        let slurm_knows = node.state.is_invalid() && node.reason.contains("gres/gpu");
        return if slurm_knows {
            (Verdict::Missing, vec![node.reason.to_string()])
        } else {
            (Verdict::Unverified, Vec::new())
        };
    };
    let gpus: Vec<_> = report.devices.iter().filter(|gpu| gpu.kind == kind).cloned().collect();
    let verdict = if report.devices.is_empty() { report.verdict } else { Verdict::worst(&gpus) };
    let detected = report.detected.get(kind).copied().unwrap_or(0);
    if verdict == Verdict::Ok && detected < configured {
        return (
            Verdict::Missing,
            vec![format!("slurmctld counts {configured} {kind}, and the node {detected}")],
        );
    }
    (verdict, Gpu::complaints(&gpus))
}

fn print(rows: &[Row]) -> std::io::Result<()> {
    let mut table = Table::new(["NODE", "TYPE", ">CONFIGURED", ">DETECTED", ">ALLOCATED", "VERDICT"]);
    for row in rows {
        let detected = or_dash(row.detected);
        table.toned_row(
            tone(row.verdict),
            [&row.node, &row.kind, &row.configured, &detected, &row.allocated, &row.verdict],
        );
    }
    table.print()?;
    let mut faults: Vec<_> =
        rows.iter().flat_map(|row| row.faults.iter().map(|fault| format!("{}: {fault}", row.node))).collect();
    faults.dedup();
    output::lines(faults)?;
    if rows.iter().any(|row| row.detected.is_none() && row.faults.is_empty()) {
        output::note("some nodes have not reported here; add publish=extra to their line in plugstack.conf");
    }
    Ok(())
}
