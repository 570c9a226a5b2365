//! `gresgate check`: reads a policy without Slurm.

use std::error::Error;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use super::{Outcome, output};
use crate::conf;
use crate::policy::{Faults, Policy};
use crate::slurm::query::find_slurm_conf;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Report every error in a policy
    Check {
        /// The policy [default: gresgate.toml beside slurm.conf]
        policy: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    pub fn run(self) -> Outcome {
        let Self::Check { policy, json } = self;
        let path = policy.unwrap_or_else(|| find_slurm_conf().with_file_name("gresgate.toml"));
        let loaded = read(&path)?;
        match (&loaded, json) {
            (Ok(policy), true) => output::json(&json!({
                "ok": true,
                "errors": [],
                "digest": policy.digest(),
                "rules": policy.rule_names()[1..],
                "tests": policy.tests.len(),
            }))?,
            (Err(faults), true) => output::json(&json!({ "ok": false, "errors": faults.located() }))?,
            (Ok(policy), false) => {
                let rules = crate::counted(policy.rule_names().len() as u64 - 1, "rule");
                let tests = crate::counted(policy.tests.len() as u64, "test");
                output::line(format_args!("{}: ok, {rules} and {tests}", path.display()))?;
            }
            (Err(faults), false) => show(faults),
        }
        Ok(if loaded.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// The outer error is for a file that cannot be read.
pub(super) fn read(path: &Path) -> Result<Result<Policy, Faults>, Box<dyn Error>> {
    let bytes = conf::load_file(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(Policy::parse(&path.to_string_lossy(), &bytes))
}

/// Prints faults on standard error.
pub(super) fn show(faults: &Faults) {
    let _ = writeln!(io::stderr(), "{faults}");
}
