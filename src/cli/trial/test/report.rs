//! The results of a policy's cases.

use std::io;
use std::path::Path;

use serde::Serialize;

use crate::cli::output::{self, Table, Tone};
use crate::cluster::Text;
use crate::counted;
use crate::policy::{BUILTIN_RULE, Policy};

#[derive(Serialize)]
pub struct Report {
    passed: usize,
    pub failed: usize,
    tests: Vec<Case>,
    /// The rules that no test fired.
    untested_rules: Vec<Text>,
}

#[derive(Serialize)]
pub struct Case {
    pub name: String,
    pub line: usize,
    pub passed: bool,
    /// The rules that fired.
    pub rules: Vec<Text>,
    /// Why the case could not be run.
    pub error: Option<String>,
    pub mismatches: Vec<Mismatch>,
    /// What the user would see.
    pub message: Vec<String>,
}

#[derive(Serialize)]
pub struct Mismatch {
    what: String,
    expected: String,
    actual: String,
}

impl Mismatch {
    pub fn new(what: impl ToString, expected: impl ToString, actual: impl ToString) -> Self {
        Self { what: what.to_string(), expected: expected.to_string(), actual: actual.to_string() }
    }
}

impl Report {
    pub fn new(policy: &Policy, tests: Vec<Case>) -> Self {
        let passed = tests.iter().filter(|case| case.passed).count();
        let untested =
            |rule: &&Text| *rule != BUILTIN_RULE && !tests.iter().any(|case| case.rules.contains(rule));
        let untested_rules = policy.rule_names().iter().filter(untested).cloned().collect();
        Self { passed, failed: tests.len() - passed, tests, untested_rules }
    }

    pub fn print(&self, policy: &Path) -> io::Result<()> {
        for case in &self.tests {
            if case.passed {
                output::line(format_args!("ok    {}", case.name))?;
            } else {
                output::toned_line(
                    Tone::Bad,
                    format_args!("FAIL  {} ({}:{})", case.name, policy.display(), case.line),
                )?;
                case.print_failure()?;
            }
        }
        if !self.untested_rules.is_empty() {
            output::toned_line(
                Tone::Warning,
                format_args!("No test fired: {}", self.untested_rules.join(", ")),
            )?;
        }
        let tone = if self.failed == 0 { Tone::Good } else { Tone::Bad };
        let total = counted(self.tests.len() as u64, "test");
        output::toned_line(tone, format_args!("{total}: {} passed, {} failed", self.passed, self.failed))
    }
}

impl Case {
    fn print_failure(&self) -> io::Result<()> {
        if !self.mismatches.is_empty() {
            let mut table = Table::new(["    ", "", "EXPECTED", "ACTUAL"]);
            for Mismatch { what, expected, actual } in &self.mismatches {
                table.row([&"", what, expected, &if actual.is_empty() { "(none)" } else { actual }]);
            }
            table.print()?;
        }
        output::lines(self.error.iter().chain(&self.message).map(|line| format!("      {line}")))
    }
}
