//! `gresgate nodes`

use super::format::{or_dash, status, tone};
use crate::cli::Outcome;
use crate::cli::output::{self, Table};
use crate::hostlist::HostList;
use crate::node::summary::{self, Row};

#[derive(clap::Args)]
pub struct Args {
    /// Only these nodes, as a node list
    nodes: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Outcome {
        let wanted = self.nodes.as_deref().map(HostList::parse).transpose()?;
        let all = summary::load(wanted.as_ref())?;
        if self.json {
            output::json(&all)?
        } else {
            print(&all)?
        }
        Ok(status(all.iter().any(|row| row.verdict.is_fault())))
    }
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
    let warnings = |row: &Row| {
        row.warnings.iter().map(|text| format!("{}: warning: {text}", row.node)).collect::<Vec<_>>()
    };
    output::lines(rows.iter().flat_map(warnings))?;
    if rows.iter().any(|row| row.detected.is_none() && row.faults.is_empty()) {
        output::note("some nodes have not reported here; add publish=extra to their line in plugstack.conf");
    }
    Ok(())
}
