//! `gresgate test`.

use std::io;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use super::output::{self, Table, Tone};
use super::{Outcome, inputs};
use crate::counted;
use crate::simulate::cases;
use crate::simulate::test_report::{Case, Mismatch, Report};

/// Run a policy's [[test]] cases through the real sbatch
///
/// The requests go to a throwaway controller with the site's nodes and partitions, never to the
/// site's own. Every rule is judged as if it were enforced, also in audit mode.
#[derive(clap::Args)]
pub struct Args {
    /// The policy [default: gresgate.toml beside slurm.conf]
    policy: Option<PathBuf>,
    /// The nodes and partitions [default: the policy's test_cluster, or else slurm.conf]
    #[arg(long, value_name = "FILE")]
    conf: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Outcome {
        let path = inputs::policy_path(self.policy.as_deref(), self.conf.as_deref());
        let policy = inputs::read_policy(&path)?.enforced();
        let report = if policy.tests.is_empty() {
            Report::new(&policy, Vec::new())
        } else {
            let conf = self.conf.or_else(|| inputs::test_cluster(&policy, &path));
            let site = inputs::read_site(conf.as_deref())?;
            // A case may name a job script, which is looked for beside the policy.
            let directory = path::absolute(&path)?.with_file_name("");
            cases::run(
                &policy,
                &site,
                &inputs::capture(&site, conf.as_deref(), &policy.settings, Some(directory))?,
            )?
        };
        if self.json {
            output::json(&report)?;
        } else {
            print(&report, &path)?;
        }
        Ok(if report.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn print(report: &Report, policy: &Path) -> io::Result<()> {
    for case in &report.tests {
        if case.passed {
            output::line(format_args!("ok    {}", case.name))?;
        } else {
            output::toned_line(
                Tone::Bad,
                format_args!("FAIL  {} ({}:{})", case.name, policy.display(), case.line),
            )?;
            print_failure(case)?;
        }
    }
    if !report.untested_rules.is_empty() {
        output::toned_line(
            Tone::Warning,
            format_args!("No test fired: {}", report.untested_rules.join(", ")),
        )?;
    }
    let tone = if report.failed == 0 { Tone::Good } else { Tone::Bad };
    let total = counted(report.tests.len() as u64, "test");
    output::toned_line(tone, format_args!("{total}: {} passed, {} failed", report.passed, report.failed))
}

fn print_failure(case: &Case) -> io::Result<()> {
    if !case.mismatches.is_empty() {
        let mut table = Table::new(["    ", "", "EXPECTED", "ACTUAL"]);
        for Mismatch { what, expected, actual } in &case.mismatches {
            table.row([&"", what, expected, &if actual.is_empty() { "(none)" } else { actual }]);
        }
        table.print()?;
    }
    output::lines(case.error.iter().chain(&case.message).map(|line| format!("      {line}")))
}
