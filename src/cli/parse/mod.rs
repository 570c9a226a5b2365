//! Subcommands that read Slurm's strings.

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> super::Outcome {
        match self {}
    }
}
