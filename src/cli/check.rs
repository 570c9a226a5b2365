//! Subcommands that read a policy without Slurm.

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> super::Outcome {
        match self {}
    }
}
