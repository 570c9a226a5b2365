//! Subcommands about the GPUs that nodes really have.

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> super::Outcome {
        match self {}
    }
}
