//! `gresgate doctor`.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use super::Outcome;
use super::output::{self, Tone};
use crate::counted;
use crate::doctor::{self, Check, NextSlurm, Report, Status};
use crate::slurm::query::find_slurm_conf;

/// Check an installation, and say how to fix each error
///
/// Run it on the controller's machine, as root or SlurmUser, to have every check made.
#[derive(clap::Args)]
pub struct Args {
    /// The configuration [default: SLURM_CONF, or else the usual place]
    #[arg(long, value_name = "FILE")]
    conf: Option<PathBuf>,
    /// Before an upgrade: check the library against the Slurm that is installed or unpacked here
    #[arg(long, value_name = "DIR")]
    slurm: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Outcome {
        let next = self.slurm.as_deref().map(NextSlurm::find).transpose()?;
        let report = doctor::check(self.conf.unwrap_or_else(find_slurm_conf), next.as_ref())?;
        if self.json {
            output::json(&report)?
        } else {
            print(&report)?
        }
        Ok(if report.errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn print(report: &Report) -> io::Result<()> {
    for Check { status, message, help, .. } in &report.checks {
        let (tone, word) = match status {
            Status::Ok => (Tone::Plain, "ok"),
            Status::Note => (Tone::Warning, "note"),
            Status::Error => (Tone::Bad, "ERROR"),
        };
        output::toned_line(tone, format_args!("{word:<6} {message}"))?;
        output::lines(help.iter().map(|help| format!("       help: {help}")))?;
    }
    output::toned_line(
        if report.errors == 0 { Tone::Good } else { Tone::Bad },
        counted(report.errors, "error"),
    )
}
