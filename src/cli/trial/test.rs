//! `gresgate test`.

use std::ffi::OsString;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;

use super::persona::{Description, Persona};
use super::stage::Judgement;
use super::{Result, inputs, options};
use crate::cli::Outcome;
use crate::cli::output::{self, Table, Tone, counted};
use crate::cluster::{Cluster, Text};
use crate::conf::Conf;
use crate::job::Submission;
use crate::policy::{BUILTIN_RULE, Expect, Policy, Test, Verdict};
use crate::sandbox::capture::{Capture, Request};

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

#[derive(Serialize)]
pub struct Report {
    passed: usize,
    pub failed: usize,
    tests: Vec<Case>,
    /// The rules that no test fired.
    untested_rules: Vec<Text>,
}

#[derive(Serialize)]
struct Case {
    name: String,
    line: usize,
    passed: bool,
    /// The rules that fired.
    rules: Vec<Text>,
    /// Why the case could not be run.
    error: Option<String>,
    mismatches: Vec<Mismatch>,
    /// What the user would see.
    message: Vec<String>,
}

#[derive(Serialize)]
struct Mismatch {
    what: String,
    expected: String,
    actual: String,
}

/// What became of a case's submission or update, unless it could not be sent.
type Attempt = std::result::Result<Judgement, String>;

impl Arguments {
    pub fn run(self) -> Outcome {
        let path = inputs::policy_path(self.policy.as_deref(), self.conf.as_deref());
        let policy = inputs::read_policy(&path)?.enforced();
        let mut cases = Vec::new();
        if !policy.tests.is_empty() {
            let site =
                inputs::read_site(self.conf.or_else(|| inputs::test_cluster(&policy, &path)).as_deref())?;
            // A case may name a job script, which is looked for beside the policy.
            let folder = path::absolute(&path)?.with_file_name("");
            cases = run_cases(&policy, &site, &Capture::start(&site, &policy.settings, Some(folder))?)?;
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

fn run_cases(policy: &Policy, site: &Conf, capture: &Capture) -> Result<Vec<Case>> {
    let (tests, cluster) = (&policy.tests, &*capture.cluster);
    let personas: Vec<_> = tests.iter().map(|test| Persona::new(&description(test), site)).collect();
    let submit = |test: &Test| Request::Submit(test.sbatch.iter().map(OsString::from).collect());
    let mut answers = capture.send(&tests.iter().map(submit).collect::<Vec<_>>())?;
    let judge = |index: usize, answer: &_| Judgement::of(answer, policy, cluster, &personas[index]);
    let submitted: Vec<Attempt> =
        answers.iter().enumerate().map(|(index, answer)| judge(index, answer)).collect();

    // An update is about the job as the policy left it, and the sandbox queued the job as it was typed.
    let to_update = || {
        let accepted =
            submitted.iter().enumerate().filter_map(|(index, tried)| Some((index, tried.as_ref().ok()?)));
        accepted.filter(|(index, judged)| judged.accepted() && !tests[*index].update.is_empty())
    };
    let (indexes, requests): (Vec<_>, Vec<_>) = to_update()
        .filter(|(_, judged)| judged.rewritten())
        .map(|(index, judged)| (index, as_rewritten(judged)))
        .unzip();
    indexes.into_iter().zip(capture.send(&requests)?).for_each(|(index, answer)| answers[index] = answer);

    let update =
        |index: usize| Some((index, Request::Update(answers[index].job_id?, tests[index].update.clone())));
    let (indexes, requests): (Vec<_>, Vec<_>) = to_update().filter_map(|(index, _)| update(index)).unzip();
    let mut updated: Vec<Option<Attempt>> = tests.iter().map(|_| None).collect();
    for (index, _) in to_update() {
        updated[index] =
            Some(Err(format!("Slurm does not queue the job: {}", answers[index].said.join("; "))));
    }
    for (index, answer) in indexes.into_iter().zip(capture.send(&requests)?) {
        updated[index] = Some(judge(index, &answer));
    }

    let check = |index: usize| {
        let checker = Checker { policy, cluster, test: &tests[index], persona: &personas[index] };
        checker.case(&submitted[index], updated[index].as_ref())
    };
    Ok((0..tests.len()).map(check).collect())
}

fn description(test: &Test) -> Description<'_> {
    Description {
        user: test.user.as_deref(),
        groups: &test.groups,
        default_account: test.account.as_deref(),
        default_qos: test.qos.as_deref(),
    }
}

fn as_rewritten(judged: &Judgement) -> Request {
    let components = judged.components.iter().map(|component| {
        let folder = component.job().work_dir.iter().map(|folder| format!("--chdir={folder}"));
        options::options(component.job())
            .into_iter()
            .filter(|word| word.starts_with("--"))
            .chain(folder)
            .collect()
    });
    let words = components.collect::<Vec<Vec<_>>>().join(&":".to_owned());
    Request::Submit(words.into_iter().map(OsString::from).collect())
}

struct Checker<'a> {
    policy: &'a Policy,
    cluster: &'a Cluster,
    test: &'a Test,
    persona: &'a Persona,
}

impl Checker<'_> {
    fn case(&self, submitted: &Attempt, updated: Option<&Attempt>) -> Case {
        let last = updated.unwrap_or(submitted);
        let (error, mismatches) = match last {
            Err(error) => (Some(error.clone()), Vec::new()),
            Ok(_) if updated.is_none() && !self.test.update.is_empty() => {
                (None, vec![Mismatch::new("submission", "accept", "reject")])
            }
            Ok(judged) => (None, self.mismatches(judged)),
        };
        let judgements = std::iter::once(submitted).chain(updated).flatten();
        let mut rules: Vec<_> = judgements.flat_map(|judged| judged.rules(self.policy, None)).collect();
        rules.dedup();
        Case {
            name: self.test.name.clone().unwrap_or_else(|| self.name()),
            line: self.test.line,
            passed: error.is_none() && mismatches.is_empty(),
            rules,
            error,
            mismatches,
            message: last.iter().flat_map(Judgement::message).map(String::from).collect(),
        }
    }

    fn name(&self) -> String {
        let Test { user, sbatch, update, .. } = self.test;
        let user = user.as_ref().map(|user| format!("{user}: ")).unwrap_or_default();
        let then = if update.is_empty() { "" } else { "; scontrol update " };
        format!("{user}sbatch {}{then}{}", options::quoted(sbatch), options::quoted(update))
    }

    fn mismatches(&self, judged: &Judgement) -> Vec<Mismatch> {
        let (test, mut found) = (self.test, Vec::new());
        let word = |accepted| if accepted { "accept" } else { "reject" };
        if judged.accepted() != (test.expect == Expect::Accept) {
            found.push(Mismatch::new("outcome", word(!judged.accepted()), word(judged.accepted())));
        }
        let fired = judged.rules(self.policy, None);
        if !test.rules.iter().all(|rule| fired.iter().any(|name| name == rule)) {
            found.push(Mismatch::new("rule", test.rules.join(", "), fired.join(", ")));
        }
        // A rule that fails refuses the job, but that is not the refusal that a case expects.
        for failed in judged.rules(self.policy, Some(Verdict::Error)) {
            found.push(Mismatch::new(format!("rule {failed}"), "a verdict", "an error"));
        }
        let message = judged.message().join(" ");
        if let Some(wanted) = test.message.as_ref().filter(|wanted| !message.contains(*wanted)) {
            found.push(Mismatch::new("message", wanted, message));
        }
        found.extend(self.field_mismatches(judged));
        found
    }

    /// Of a heterogeneous job, the fields are the first component's.
    fn field_mismatches(&self, judged: &Judgement) -> Vec<Mismatch> {
        let Some(first) = judged.components.first() else { return Vec::new() };
        let job = match &first.submission.update {
            Some(update) if !judged.accepted() => &update.old,
            _ => first.job(),
        };
        let left = Submission { job: job.clone(), ..first.submission.clone() };
        let found = self.policy.check_fields(self.test, Some(self.cluster), &left, &self.persona.facts);
        found.into_iter().map(|field| Mismatch::new(field.field, field.expected, field.actual)).collect()
    }
}

impl Mismatch {
    fn new(what: impl ToString, expected: impl ToString, actual: impl ToString) -> Self {
        Self { what: what.to_string(), expected: expected.to_string(), actual: actual.to_string() }
    }
}

impl Report {
    fn new(policy: &Policy, tests: Vec<Case>) -> Self {
        let passed = tests.iter().filter(|case| case.passed).count();
        let untested =
            |rule: &&Text| *rule != BUILTIN_RULE && !tests.iter().any(|case| case.rules.contains(rule));
        let untested_rules = policy.rule_names().iter().filter(untested).cloned().collect();
        Self { passed, failed: tests.len() - passed, tests, untested_rules }
    }

    fn print(&self, policy: &Path) -> Result<()> {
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
        Ok(output::toned_line(tone, format_args!("{total}: {} passed, {} failed", self.passed, self.failed))?)
    }
}

impl Case {
    fn print_failure(&self) -> Result<()> {
        if !self.mismatches.is_empty() {
            let mut table = Table::new(["    ", "", "EXPECTED", "ACTUAL"]);
            for Mismatch { what, expected, actual } in &self.mismatches {
                table.row([&"", what, expected, &if actual.is_empty() { "(none)" } else { actual }]);
            }
            table.print()?;
        }
        Ok(output::lines(self.error.iter().chain(&self.message).map(|line| format!("      {line}")))?)
    }
}
