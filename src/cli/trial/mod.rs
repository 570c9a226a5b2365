//! Subcommands that try a policy or an installation.

mod doctor;
mod explain;
mod init;
mod inputs;
mod options;
mod replay;
mod sandbox;
mod simulate;
mod test;
mod test_user;

use std::io::{self, Write};
use std::process::ExitCode;

use crate::policy;
use crate::sandbox::supervisor;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Arguments),
    Test(test::Arguments),
    Explain(explain::Arguments),
    Replay(replay::Arguments),
    Doctor(doctor::Arguments),
    Sandbox(sandbox::Arguments),
    /// Print the JSON Schema of a policy, for editors
    Schema,
    #[command(name = supervisor::SUBCOMMAND, hide = true)]
    Supervisor,
}

impl Command {
    pub fn run(self) -> super::Outcome {
        match self {
            Self::Init(arguments) => arguments.run(),
            Self::Test(arguments) => arguments.run(),
            Self::Explain(arguments) => arguments.run(),
            Self::Replay(arguments) => arguments.run(),
            Self::Doctor(arguments) => arguments.run(),
            Self::Sandbox(arguments) => arguments.run(),
            Self::Schema => {
                writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&policy::schema())?)?;
                Ok(ExitCode::SUCCESS)
            }
            Self::Supervisor => Ok(supervisor::serve().map(|()| ExitCode::SUCCESS)?),
        }
    }
}
