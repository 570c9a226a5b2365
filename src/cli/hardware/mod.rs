//! Subcommands about the GPUs that nodes really have.

mod audit;
mod devices;
mod fence;
mod nodes;

use std::process::ExitCode;

use super::output::Tone;
use crate::devices::Verdict;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Detect this machine's GPUs and show them beside gres.conf
    Devices(devices::Args),
    /// Show configured, detected and allocated GPUs by node and type
    Nodes(nodes::Args),
    /// List the jobs that were given a missing or wrong GPU, and the nodes that had one
    Audit(audit::Args),
    /// Take a node's faulty GPUs out of slurm.conf and gres.conf, and keep the node in service
    Fence(fence::Args),
}

impl Command {
    pub fn run(self) -> super::Outcome {
        match self {
            Self::Devices(args) => args.run(),
            Self::Nodes(args) => args.run(),
            Self::Audit(args) => args.run(),
            Self::Fence(args) => args.run(),
        }
    }
}

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn status(finding: bool) -> ExitCode {
    if finding { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Ok => Tone::Plain,
        Verdict::Unverified => Tone::Warning,
        Verdict::WrongType | Verdict::Unhealthy | Verdict::Missing => Tone::Bad,
    }
}

/// A table's cell for what may be unknown.
fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}
