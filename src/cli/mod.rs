//! The `gresgate` command.

mod check;
mod generate;
mod hardware;
mod output;
mod parse;
mod trial;
mod views;

use std::error::Error;
use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// GPU policy for Slurm.
#[derive(Parser)]
#[command(name = "gresgate", version = concat!(env!("CARGO_PKG_VERSION"), " for Slurm ", env!("GRESGATE_SLURM_RELEASE")))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Check(check::Command),
    #[command(flatten)]
    Trial(trial::Command),
    #[command(flatten)]
    Views(views::Command),
    #[command(flatten)]
    Hardware(hardware::Command),
    #[command(flatten)]
    Parse(parse::Command),
    #[command(flatten)]
    Generate(generate::Command),
}

/// A subcommand's exit status (1 for a finding), or the error that stopped it.
type Outcome = Result<ExitCode, Box<dyn Error>>;

pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Check(command) => command.run(),
        Command::Trial(command) => command.run(),
        Command::Views(command) => command.run(),
        Command::Hardware(command) => command.run(),
        Command::Parse(command) => command.run(),
        Command::Generate(command) => command.run(),
    };
    outcome.unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        let mut prefix = "gresgate: ";
        for line in error.to_string().lines() {
            eprintln!("{}{}", std::mem::take(&mut prefix), crate::printable(line));
        }
        ExitCode::FAILURE
    })
}
