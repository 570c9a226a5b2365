//! The `gresgate` command.

// Those macros panic when the reader has gone.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod check;
mod compare;
mod diag;
mod doctor;
mod explain;
mod generate;
mod gres;
mod hardware;
mod hostlist;
mod idle;
mod init;
mod jobs;
mod metrics;
mod replay;
mod sandbox;
mod test;
mod usage;
mod why;

// What the subcommands share.
mod inputs;
mod outcome;
mod output;
mod period;
mod scope;
mod text_argument;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::outcome::Outcome;
use crate::sandbox::supervisor;

/// GPU policy for Slurm.
#[derive(Parser)]
#[command(name = "gresgate", version = concat!(env!("CARGO_PKG_VERSION"), " for Slurm ", env!("GRESGATE_SLURM_RELEASE")))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Args),
    Init(init::Args),
    Test(test::Args),
    Explain(explain::Args),
    Replay(replay::Args),
    Compare(compare::Args),
    Doctor(doctor::Args),
    Sandbox(sandbox::Args),
    /// Print the JSON Schema of a policy, for editors
    Schema,
    /// Show the GPUs that a job could have now, by partition and type
    Idle(idle::Args),
    /// List the GPUs that each job holds or waits for
    Jobs(jobs::Args),
    Why(why::Args),
    Usage(usage::Args),
    /// Show the controller's RPCs and queue from its snapshots, even when it hangs or is dead
    Diag(diag::Args),
    /// Print Prometheus metrics for node_exporter's textfile collector
    Metrics(metrics::Args),
    #[command(flatten)]
    Hardware(hardware::Command),
    /// Expand, fold or count a node list
    #[command(subcommand)]
    Hostlist(hostlist::Command),
    /// Count the GPUs in a GRES or TRES string
    Gres(gres::Args),
    #[command(hide = true)]
    Generate(generate::Args),
    #[command(name = supervisor::SUBCOMMAND, hide = true)]
    Supervisor,
}

impl Command {
    fn run(self) -> Outcome {
        match self {
            Self::Check(args) => args.run(),
            Self::Init(args) => args.run(),
            Self::Test(args) => args.run(),
            Self::Explain(args) => args.run(),
            Self::Replay(args) => args.run(),
            Self::Compare(args) => args.run(),
            Self::Doctor(args) => args.run(),
            Self::Sandbox(args) => args.run(),
            Self::Idle(args) => args.run(),
            Self::Jobs(args) => args.run(),
            Self::Why(args) => args.run(),
            Self::Usage(args) => args.run(),
            Self::Diag(args) => args.run(),
            Self::Metrics(args) => args.run(),
            Self::Hardware(args) => args.run(),
            Self::Hostlist(args) => args.run(),
            Self::Gres(args) => args.run(),
            Self::Generate(args) => args.run(&Cli::command()),
            Self::Supervisor => Ok(supervisor::serve().map(|()| ExitCode::SUCCESS)?),
            Self::Schema => {
                writeln!(io::stdout(), "{:#}", crate::policy::schema())?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

pub fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        let mut prefix = "gresgate: ";
        for line in error.to_string().lines() {
            let _ = writeln!(io::stderr(), "{}{}", std::mem::take(&mut prefix), crate::printable(line));
        }
        ExitCode::FAILURE
    })
}
