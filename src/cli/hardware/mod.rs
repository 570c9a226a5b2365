//! Subcommands about the GPUs that nodes really have.

mod audit;
mod devices;
mod fence;
mod format;
mod health;
mod nodes;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Detect this machine's GPUs and show them beside gres.conf
    Devices(devices::Args),
    /// Check every GPU of this node, then record, publish and drain as plugstack.conf says
    Health(health::Args),
    /// Show configured, detected and allocated GPUs by node and type
    Nodes(nodes::Args),
    /// List the jobs that were given a missing, unhealthy or wrong GPU, and the nodes that had one
    Audit(audit::Args),
    /// Take a node's faulty GPUs out of slurm.conf and gres.conf, and keep the node in service
    Fence(fence::Args),
}

impl Command {
    pub fn run(self) -> super::Outcome {
        match self {
            Self::Devices(args) => args.run(),
            Self::Health(args) => args.run(),
            Self::Nodes(args) => args.run(),
            Self::Audit(args) => args.run(),
            Self::Fence(args) => args.run(),
        }
    }
}
