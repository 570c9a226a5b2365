//! `gresgate metrics`.

mod allocations;
mod controller;
mod family;
mod gpus;

use std::error::Error;
use std::process::ExitCode;

use family::{Family, noted};

use super::inputs::Records;
use crate::cli::{Outcome, output};
use crate::record::status::Status;
use crate::slurm::query;
use crate::usage::Survey;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    records: Records,
    /// Print JSON: an object for each metric
    #[arg(long)]
    json: bool,
}

impl Args {
    /// Either source is enough, as metrics matter most while the controller is down.
    pub fn run(self) -> Outcome {
        let (status, survey) = (self.status(), query::connect().and_then(|_| Survey::take()));
        if let (Err(first), Err(second)) = (&status, &survey) {
            return Err(format!("{first}\n{second}").into());
        }
        let mut families = vec![
            Family::gauge(
                "status_up",
                "Whether the status that the plugin in slurmctld writes could be read.",
            )
            .of(status.is_ok()),
            Family::gauge("controller_up", "Whether slurmctld answered with its nodes.").of(survey.is_ok()),
        ];
        if let Some(status) = noted(status) {
            families.extend(controller::families(&status));
            families.extend(status.allocations.iter().flat_map(allocations::families));
        }
        families.extend(noted(survey).iter().flat_map(gpus::families));
        if self.json {
            output::json(&families)?
        } else {
            output::lines(families.iter().flat_map(Family::lines))?
        }
        Ok(ExitCode::SUCCESS)
    }

    fn status(&self) -> Result<Status, Box<dyn Error>> {
        Ok(Status::read(&self.records.directory()?)?)
    }
}
