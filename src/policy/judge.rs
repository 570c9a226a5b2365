//! Decides on a submission: who is exempt, what audit mode would do, and what no rule may be fooled by.

use enumset::enum_set;

use super::Policy;
use super::decision::{Code, Decision, Outcome};
use super::explain::Step;
use super::facts::{Case, Counts};
use super::pass::{Finding, Options, Pass};
use super::value::Workspace;
use crate::cluster::Cluster;
use crate::job::{Field, Fields, Owner, Submission, Update, false_model, mishaps};

/// Updates of these alone are let through for a job that was queued before a rule existed.
const LABELS: Fields = enum_set!(Field::Name | Field::Comment);

/// What `policy` makes of a job. `cluster` is `None` while it is not yet known.
pub fn decide(
    policy: &Policy,
    cluster: Option<&Cluster>,
    submission: &Submission,
    owner: &dyn Owner,
) -> Decision {
    judge(policy, Case { cluster, submission, owner }, None)
}

/// [`decide`], and why.
pub fn explain(
    policy: &Policy,
    cluster: Option<&Cluster>,
    submission: &Submission,
    owner: &dyn Owner,
) -> (Decision, Vec<Step>) {
    let mut steps = vec![];
    (judge(policy, Case { cluster, submission, owner }, Some(&mut steps)), steps)
}

fn judge(policy: &Policy, case: Case, steps: Option<&mut Vec<Step>>) -> Decision {
    let (submission, workspace) = (case.submission, Workspace::default());
    let exempt = submission.privileged && policy.settings.exempt_root;
    let mut options = Options { rehearses: false, exempt, skipped: &[], explains: steps.is_some() };
    let skipped = match submission.update.as_deref() {
        Some(update) if submission.privileged || update.sets.is_empty() => return Decision::default(),
        Some(update) if update.sets.is_subset(LABELS) => Some(already_broken(policy, case, update)),
        _ => None,
    };
    options.skipped = skipped.as_deref().unwrap_or_default();

    let (mut pass, mut counts) = (Pass::new(policy, case, &workspace, options), Counts::default());
    pass.run(&mut counts);
    if pass.decision.outcome == Outcome::Accept
        && !exempt
        && skipped.is_none()
        && policy.enforces_site_rules()
    {
        guard(policy, case, &mut pass, &counts);
    }
    if policy.audits {
        audit(policy, case, options, &mut pass);
    }
    if let Some(steps) = steps {
        *steps = pass.steps;
    }
    pass.decision
}

/// Adds what the rules in audit mode would have done, had all rules been enforced.
fn audit(policy: &Policy, case: Case, options: Options, real: &mut Pass) {
    let workspace = Workspace::default();
    let mut rehearsal = Pass::new(policy, case, &workspace, Options { rehearses: true, ..options });
    rehearsal.run(&mut Counts::default());
    real.decision.fired.extend(rehearsal.decision.fired.into_iter().filter(|fired| fired.audit));
    real.steps.extend(rehearsal.steps.into_iter().filter(|step| step.audit));
}

/// The rules that would refuse or rewrite the queued job as it stands.
fn already_broken(policy: &Policy, case: Case, update: &Update) -> Vec<u16> {
    let unchanged = Update { sets: Fields::empty(), ..update.clone() };
    let submission =
        Submission { job: update.old.clone(), update: Some(Box::new(unchanged)), privileged: false };
    let (workspace, mut broken) = (Workspace::default(), vec![]);
    // Without a rewrite that the job has not had, it may break further rules.
    while workspace.charge(policy.names.len()).is_ok() {
        let options = Options { rehearses: true, exempt: false, skipped: &broken, explains: false };
        let mut pass = Pass::new(policy, Case { submission: &submission, ..case }, &workspace, options);
        pass.run(&mut Counts::default());
        let fired = pass.decision.fired;
        if fired.is_empty() {
            break;
        }
        broken.extend(fired.iter().map(|fired| fired.rule));
    }
    broken
}

/// Refuses a request that Slurm would read or carry out otherwise than the rules have judged it.
fn guard(policy: &Policy, case: Case, pass: &mut Pass, counts: &Counts) {
    let job = pass.decision.rewritten.as_deref().unwrap_or(&case.submission.job);
    let finding = match counts.of(job) {
        Err(unreadable) => Some(Finding::refusal(
            None,
            Code::Gres,
            unreadable,
            "write GPUs as in --gpus=2 or --gres=gpu:a100:2",
        )),
        Ok(asked) if let Some(model) = case.cluster.and_then(|cluster| false_model(asked, cluster)) => {
            Some(Finding::refusal(None, Code::Gres, &model, model.help()))
        }
        Ok(_) if case.submission.update.is_none() && job.has_notes() => Some(Finding::refusal(
            None,
            Code::Gres,
            "a new job cannot have a note of kept GPUs",
            "leave out the GRES `kept`, which gresgate writes into updated jobs",
        )),
        Ok(_) => case.submission.update.as_deref().and_then(|update| risk(policy, case, update, job)),
    };
    if let Some(finding) = finding {
        pass.report(*finding);
    }
}

/// Slurm may carry out only part of an update. Each job that it could leave must satisfy the rules as it is.
fn risk(policy: &Policy, case: Case, update: &Update, job: &crate::job::Job) -> Option<Box<Finding>> {
    let (workspace, options) =
        (Workspace::default(), Options { rehearses: false, exempt: false, skipped: &[], explains: false });
    mishaps(update, job, case.cluster).into_iter().find_map(|mishap| {
        let submission =
            Submission { job: mishap.job.clone(), update: Some(Box::new(update.clone())), privileged: false };
        let mut pass = Pass::new(policy, Case { submission: &submission, ..case }, &workspace, options);
        pass.run(&mut Counts::default());
        let Decision { outcome, changed, fired, .. } = pass.decision;
        let code = if let Outcome::Reject(code) = outcome { code } else { Code::Access };
        let objects = outcome != Outcome::Accept || !changed.is_empty();
        objects.then(|| Finding::refusal(fired.last().map(|fired| fired.rule), code, &mishap, mishap.help()))
    })
}
