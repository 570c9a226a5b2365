//! Subcommands that try a policy or an installation.

mod sandbox;

use std::process::ExitCode;

use crate::sandbox::keeper;

#[derive(clap::Subcommand)]
pub enum Command {
    Sandbox(sandbox::Arguments),
    #[command(name = keeper::SUBCOMMAND, hide = true)]
    Keeper,
}

impl Command {
    pub fn run(self) -> super::Outcome {
        match self {
            Self::Sandbox(arguments) => arguments.run(),
            Self::Keeper => Ok(keeper::serve().map(|()| ExitCode::SUCCESS)?),
        }
    }
}
