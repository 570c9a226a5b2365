//! `gresgate diag`. It reads files only, so that it answers when the controller does not.

mod report;
mod text;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::ExitCode;

use report::Report;

use super::inputs::Records;
use crate::cli::{Outcome, output};
use crate::record::log::Directory;
use crate::record::snapshot::{QueueSnapshot, Snapshot, StatisticsSnapshot};
use crate::record::status::Status;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    records: Records,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Outcome {
        let dir = self.records.directory()?;
        let report = read(&dir).map_err(explain)?;
        if self.json {
            output::json(&report)?
        } else {
            text::print(&report)?
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn read(dir: &Path) -> io::Result<Report> {
    let directory = Directory::open(dir)?;
    let absent = || io::Error::new(ErrorKind::NotFound, format!("{} holds no snapshot", dir.display()));
    let statistics = StatisticsSnapshot::read(&directory)?.ok_or_else(absent)?;
    // The statistics are of use without the queue.
    let queue = QueueSnapshot::read(&directory).inspect_err(|error| output::note(error)).ok().flatten();
    Ok(Report::new(statistics, queue, Status::read(dir).ok().map(|status| status.time)))
}

fn explain(error: io::Error) -> String {
    let help = match error.kind() {
        ErrorKind::NotFound => {
            "slurmctld writes snapshots on its own host, once JobSubmitPlugins names gresgate"
        }
        ErrorKind::PermissionDenied => "the snapshots are for root, SlurmUser and its group",
        _ => return error.to_string(),
    };
    format!("{error}\nhelp: {help}")
}
