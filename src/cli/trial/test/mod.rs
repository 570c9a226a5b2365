//! `gresgate test`.

mod report;
mod run;

use std::path::{self, PathBuf};
use std::process::ExitCode;

use self::report::Report;
use super::inputs;
use crate::cli::{Outcome, output};
use crate::sandbox::capture::Capture;

/// Run a policy's [[test]] cases through the real sbatch
///
/// The requests go to a throwaway controller with the site's nodes and partitions, never to the
/// site's own. Every rule is judged as if it were enforced, also in audit mode.
#[derive(clap::Args)]
pub struct Arguments {
    /// The policy [default: gresgate.toml beside slurm.conf]
    policy: Option<PathBuf>,
    /// The nodes and partitions [default: the policy's test_cluster, or else slurm.conf]
    #[arg(long, value_name = "FILE")]
    conf: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let path = inputs::policy_path(self.policy.as_deref(), self.conf.as_deref());
        let policy = inputs::read_policy(&path)?.enforced();
        let mut cases = Vec::new();
        if !policy.tests.is_empty() {
            let site =
                inputs::read_site(self.conf.or_else(|| inputs::test_cluster(&policy, &path)).as_deref())?;
            // A case may name a job script, which is looked for beside the policy.
            let directory = path::absolute(&path)?.with_file_name("");
            cases = run::all(&policy, &site, &Capture::start(&site, &policy.settings, Some(directory))?)?;
        }
        let report = Report::new(&policy, cases);
        if self.json {
            output::json(&report)?;
        } else {
            report.print(&path)?;
        }
        Ok(if report.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
