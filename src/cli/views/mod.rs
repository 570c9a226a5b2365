//! Subcommands that show the cluster and its controller.

mod clusters;
mod diag;
mod idle;
mod jobs;
mod metrics;
mod users;

use std::error::Error;
use std::path::PathBuf;

use crate::record::place;
use crate::slurm::query;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the GPUs that a job could have now, by partition and model
    Idle(idle::Args),
    /// List the GPUs that each job holds or waits for
    Jobs(jobs::Args),
    /// Show the controller's RPCs and queue from its snapshots, even when it hangs or is dead
    Diag(diag::Args),
    /// Print Prometheus metrics for node_exporter's textfile collector
    Metrics(metrics::Args),
}

impl Command {
    pub fn run(self) -> super::Outcome {
        match self {
            Self::Idle(args) => args.run(),
            Self::Jobs(args) => args.run(),
            Self::Diag(args) => args.run(),
            Self::Metrics(args) => args.run(),
        }
    }
}

#[derive(clap::Args)]
struct Records {
    /// The directory of the controller's records [default: as slurm.conf and the policy say]
    #[arg(long)]
    dir: Option<PathBuf>,
}

impl Records {
    fn directory(&self) -> Result<PathBuf, Box<dyn Error>> {
        match &self.dir {
            Some(dir) => Ok(dir.clone()),
            None => Ok(place::find_records(&query::slurm_conf_path()?)?),
        }
    }
}
