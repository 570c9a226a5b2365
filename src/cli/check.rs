//! `gresgate check`: reads a policy without Slurm.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::{Outcome, inputs, output};

/// Report every error in a policy
#[derive(clap::Args)]
pub struct Args {
    /// The policy [default: gresgate.toml beside slurm.conf]
    policy: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Outcome {
        let path = inputs::policy_path(self.policy.as_deref(), None);
        let loaded = inputs::parse_policy(&path)?;
        match (&loaded, self.json) {
            (Ok(policy), true) => output::json(&json!({
                "ok": true,
                "errors": [],
                "digest": policy.digest(),
                "rules": policy.rule_names()[1..],
                "tests": policy.tests.len(),
            }))?,
            (Err(errors), true) => output::json(&json!({ "ok": false, "errors": errors.located() }))?,
            (Ok(policy), false) => {
                let rules = crate::counted(policy.rule_names().len() as u64 - 1, "rule");
                let tests = crate::counted(policy.tests.len() as u64, "test");
                output::line(format_args!("{}: ok, {rules} and {tests}", path.display()))?;
            }
            (Err(errors), false) => inputs::show_errors(errors),
        }
        Ok(if loaded.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
