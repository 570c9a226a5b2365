//! Runs a policy's cases, and compares each with what it expects.

use std::ffi::OsString;

use super::judgement::Judgement;
use super::test_report::{Case, Mismatch, Report};
use super::test_user::{Description, TestUser};
use crate::cluster::Cluster;
use crate::conf::Conf;
use crate::job::{Submission, sbatch};
use crate::policy::{Expect, Policy, Test, Verdict};
use crate::sandbox;
use crate::sandbox::capture::{Answer, Capture, Request};

/// A case on its way.
struct Run<'a> {
    policy: &'a Policy,
    cluster: &'a Cluster,
    test: &'a Test,
    test_user: TestUser,
    /// The sandbox's answer to the latest submission.
    queued: Answer,
    /// Each is an error if the request could not be sent.
    submitted: Result<Judgement, String>,
    updated: Option<Result<Judgement, String>>,
}

/// The cases go step by step together, since each batch of requests ends with a wait for its records.
pub fn run(policy: &Policy, site: &Conf, capture: &Capture) -> sandbox::Result<Report> {
    let submit = |test: &Test| Request::Submit(test.sbatch.iter().map(OsString::from).collect());
    let answers = capture.send(&policy.tests.iter().map(submit).collect::<Vec<_>>())?;
    let start = |(test, queued)| {
        let test_user = TestUser::new(&description(test), site);
        let submitted = Judgement::of(&queued, policy, &capture.cluster, &test_user);
        Run { policy, cluster: &capture.cluster, test, test_user, queued, submitted, updated: None }
    };
    let mut runs: Vec<_> = policy.tests.iter().zip(answers).map(start).collect();
    step(capture, &mut runs, Run::resubmission, |run, answer| run.queued = answer)?;
    step(capture, &mut runs, Run::update, |run, answer| {
        run.updated = Some(Judgement::of(&answer, policy, run.cluster, &run.test_user));
    })?;
    Ok(Report::new(policy, runs.iter().map(Run::case).collect()))
}

/// Sends a request for each run that has one, and hands each its answer.
fn step<'a>(
    capture: &Capture,
    runs: &mut [Run<'a>],
    request: impl Fn(&mut Run<'a>) -> Option<Request>,
    answered: impl Fn(&mut Run<'a>, Answer),
) -> sandbox::Result<()> {
    let (requests, asking): (Vec<_>, Vec<_>) =
        runs.iter_mut().filter_map(|run| Some((request(run)?, run))).unzip();
    asking.into_iter().zip(capture.send(&requests)?).for_each(|(run, answer)| answered(run, answer));
    Ok(())
}

fn description(test: &Test) -> Description<'_> {
    Description {
        user: test.user.as_deref(),
        groups: &test.groups,
        default_account: test.account.as_deref(),
        default_qos: test.qos.as_deref(),
    }
}

impl Run<'_> {
    /// The submission, if the case goes on to an update.
    fn to_update(&self) -> Option<&Judgement> {
        self.submitted.as_ref().ok().filter(|judged| judged.accepted() && !self.test.update.is_empty())
    }

    /// An update is about the job as the policy left it, and the sandbox queued it as it was typed.
    fn resubmission(&mut self) -> Option<Request> {
        let components =
            self.to_update().filter(|judged| judged.rewritten())?.components.iter().map(|component| {
                let job = component.job();
                let directory = job.work_dir.iter().map(|directory| format!("--chdir={directory}"));
                sbatch::options(job)
                    .into_iter()
                    .filter(|word| word.starts_with("--"))
                    .chain(directory)
                    .collect()
            });
        let words = components.collect::<Vec<Vec<_>>>().join(&":".to_owned());
        Some(Request::Submit(words.into_iter().map(OsString::from).collect()))
    }

    fn update(&mut self) -> Option<Request> {
        self.to_update()?;
        if self.queued.job_id.is_none() {
            self.updated =
                Some(Err(format!("Slurm does not queue the job: {}", self.queued.said.join("; "))));
        }
        Some(Request::Update(self.queued.job_id?, self.test.update.clone()))
    }

    fn case(&self) -> Case {
        let (submitted, updated) = (&self.submitted, self.updated.as_ref());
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
        format!("{user}sbatch {}{then}{}", sbatch::quoted(sbatch), sbatch::quoted(update))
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
        let found = self.policy.check_fields(self.test, Some(self.cluster), &left, &self.test_user.facts);
        found.into_iter().map(|field| Mismatch::new(field.field, field.expected, field.actual)).collect()
    }
}
