//! Subcommands that show the cluster and its controller.

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> super::Outcome {
        match self {}
    }
}
