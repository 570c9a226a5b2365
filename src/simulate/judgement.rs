//! Judges what the sandbox captured, as the two hooks together would.

use super::test_user::TestUser;
use crate::cluster::{Cluster, Text};
use crate::job::{Job, Submission};
use crate::policy::{self, BUILTIN_RULE, Decision, Outcome, Policy, Verdict};
use crate::sandbox::client::Answer;

/// How our own lines begin, among those of a client.
const OURS: &str = "gresgate: ";

pub struct Judgement {
    /// What the cli_filter role told the user. It knows only the built-in rule.
    pub filter: Vec<String>,
    /// One for each component; none if the cli_filter role refused the job.
    pub components: Vec<Component>,
    /// What the client and Slurm itself had to say about the request as it was typed.
    pub remarks: Vec<String>,
}

pub struct Component {
    pub submission: Submission,
    pub decision: Decision,
}

impl Judgement {
    /// Fails if Slurm's client would not even send the request.
    pub fn of(
        answer: &Answer,
        policy: &Policy,
        cluster: &Cluster,
        test_user: &TestUser,
    ) -> Result<Self, String> {
        let from_controller = |line: &&String| {
            answer.records.iter().flat_map(|record| record.message.lines()).any(|own| line.ends_with(own))
        };
        let said = answer.said.iter().filter(|line| !from_controller(line)).cloned();
        let (filter, mut remarks): (Vec<_>, Vec<_>) = said.partition(|line| line.starts_with(OURS));
        let filter_refused = remarks.extract_if(.., |line| line.starts_with("cli_filter plugin")).count() > 0;
        if answer.records.is_empty() && !filter_refused {
            let cause = if remarks.is_empty() { "it gives no reason".into() } else { remarks.join("; ") };
            return Err(format!("Slurm's client does not send this: {cause}"));
        }
        let judge = |record| {
            let submission = test_user.submission(record);
            Component { decision: policy::decide(policy, Some(cluster), &submission, test_user), submission }
        };
        Ok(Self { filter, components: answer.records.iter().map(judge).collect(), remarks })
    }

    pub fn accepted(&self) -> bool {
        !self.components.is_empty() && self.decisions().all(|decision| decision.outcome == Outcome::Accept)
    }

    pub fn rewritten(&self) -> bool {
        self.decisions().any(|decision| decision.rewritten.is_some())
    }

    /// The rules that fired, each once; with `verdict`, only those that gave it.
    pub fn rules(&self, policy: &Policy, verdict: Option<Verdict>) -> Vec<Text> {
        let fired = self.decisions().flat_map(|decision| &decision.fired);
        let fired = fired.filter(|fired| verdict.is_none_or(|verdict| fired.verdict == verdict));
        let names = fired.map(|fired| policy.rule_names()[usize::from(fired.rule)].clone());
        let builtin = (verdict.is_none() && !self.filter.is_empty()).then(|| BUILTIN_RULE.into());
        builtin.into_iter().chain(names).fold(Vec::new(), |mut rules, name| {
            if !rules.contains(&name) {
                rules.push(name);
            }
            rules
        })
    }

    /// The lines that the user would see.
    pub fn message(&self) -> Vec<&str> {
        let decided = self.decisions().flat_map(|decision| decision.message.lines());
        self.filter.iter().map(String::as_str).chain(decided).collect()
    }

    fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.components.iter().map(|component| &component.decision)
    }
}

impl Component {
    /// The job after its rewrites.
    pub fn job(&self) -> &Job {
        self.decision.rewritten.as_deref().unwrap_or(&self.submission.job)
    }
}
