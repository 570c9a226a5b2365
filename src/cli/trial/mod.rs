//! Subcommands that try a policy or an installation.

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> super::Outcome {
        match self {}
    }
}
