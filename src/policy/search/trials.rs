//! Puts other requests than the user's before the refusing rules, at a bounded cost.

use crate::cluster::Cluster;
use crate::job::Job;
use crate::policy::compiled::Policy;
use crate::policy::eval::Evaluator;
use crate::policy::facts::{Counts, Inputs, Scope};
use crate::policy::rule::Rule;
use crate::policy::settings::OnError;
use crate::policy::value::{EvalContext, EvalError, Evaluated};

/// The steps of making a request and counting it, beside those of the rules.
const STEPS_OF_A_TRIAL: usize = 400;

/// However long a job's texts are, the first few trials take place.
const MOST_STEPS_OF_A_TRIAL: usize = 50_000;

/// Rules that refuse a request, each with its place in [`Trials::rules`].
pub type Refusing<'a> = Vec<(usize, &'a Rule)>;

/// One search. All its trials together get the steps of one decision, and later ones fail.
pub struct Trials<'a> {
    pub policy: &'a Policy,
    pub inputs: Inputs<'a>,
    pub cluster: &'a Cluster,
    pub context: EvalContext,
    /// Rules in audit mode count too.
    audited: bool,
    /// Rules that do not count, by their place among the names.
    pub skipped: &'a [u16],
}

impl<'a> Trials<'a> {
    pub fn new(policy: &'a Policy, inputs: Inputs<'a>, cluster: &'a Cluster, audited: bool) -> Self {
        Self { policy, inputs, cluster, context: EvalContext::default(), audited, skipped: &[] }
    }

    pub fn without(self, skipped: &'a [u16]) -> Self {
        Self { skipped, ..self }
    }

    /// The same with all its steps still to spend.
    pub fn renewed(&self) -> Self {
        Self { context: EvalContext::default(), ..*self }
    }

    /// The rules that may refuse this submission, each with its place among them.
    pub fn rules(&self) -> impl Iterator<Item = (usize, &'a Rule)> + Clone {
        let (audited, skipped, submission) = (self.audited, self.skipped, self.inputs.submission);
        let counts = move |rule: &&Rule| {
            rule.denies.is_some()
                && (audited || !rule.audit)
                && rule.is_for(submission)
                && !skipped.contains(&rule.name)
        };
        self.policy.phases().1.iter().filter(counts).enumerate()
    }

    /// Pays for a trial of `job`.
    pub fn begin(&self, job: &Job) -> Evaluated<()> {
        let rules: usize = self.policy.rules.iter().map(|rule| rule.steps).sum();
        let index = self.cluster.index();
        let partitions = job.partition_names().take(self.cluster.partitions.len()).count().max(1);
        let bitmaps = partitions * index.hardware().len() * (1 + index.all().len() / 512);
        self.context
            .charge((STEPS_OF_A_TRIAL + rules / 4 + job.text_len() / 8 + bitmaps).min(MOST_STEPS_OF_A_TRIAL))
    }

    /// The first `most` of the `chosen` rules that refuse `job`.
    pub fn refusing(
        &self,
        job: &Job,
        counts: &Counts,
        chosen: impl Fn(&Rule) -> bool,
        most: usize,
    ) -> Evaluated<Refusing<'a>> {
        self.begin(job)?;
        let scope =
            Scope::new(self.inputs, job, counts, &self.context).with_types(&self.policy.mentions.gpu_types);
        let evaluator = Evaluator::new(&self.policy.program, &scope);
        let mut found = Vec::new();
        for (place, rule) in self.rules().filter(|(_, rule)| chosen(rule)) {
            match rule.holds(&evaluator) {
                Ok(holds) => found.extend(holds.then_some((place, rule))),
                Err(error) if self.passes_over(&error) => self.context.charge(0)?,
                Err(error) => return Err(error),
            }
            if found.len() == most {
                break;
            }
        }
        Ok(found)
    }

    fn passes_over(&self, error: &EvalError) -> bool {
        self.policy.settings.on_error == OnError::Accept && *error != EvalError::NotYetKnown
    }
}

/// The largest number up to `most` that `passes`, by bisection. `least` is known to pass.
pub fn largest(mut least: u64, mut most: u64, mut passes: impl FnMut(u64) -> bool) -> u64 {
    while least < most {
        // What passes is usually small, and what a user can type is not.
        let middle = (least + (most - least).div_ceil(2)).min(least.saturating_add(1).saturating_mul(64));
        if passes(middle) { least = middle } else { most = middle - 1 }
    }
    least
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bisection_finds_the_edge_in_few_steps() {
        for edge in [1, 2, 7, 32_768, u64::MAX] {
            let mut steps = 0;
            let passes = |number| {
                steps += 1;
                number <= edge
            };
            assert_eq!(largest(1, u64::MAX, passes), edge);
            assert!(steps <= 2 * edge.ilog2() + 10, "{steps} steps for {edge}");
        }
    }
}
