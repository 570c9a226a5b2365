//! One run through a policy's rules: the rewrites in order, and then the refusals and warnings.

mod report;

pub use report::Finding;

use super::Policy;
use super::decision::{Decision, Fired, Outcome, Verdict};
use super::eval::Evaluator;
use super::explain::Step;
use super::facts::{Case, Counts, Scope, View};
use super::rewrite::Edits;
use super::rule::Rule;
use super::sieve::Gauges;
use super::value::{Evaluated, Workspace};
use crate::job::{Field, Fields, Job, too_many_nodes};

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// Runs the rules in audit mode too, and goes on after a refusal.
    pub rehearses: bool,
    /// Leaves out the site's rules.
    pub exempt: bool,
    /// Rules to leave out, by their place among the names.
    pub skipped: &'a [u16],
    pub explains: bool,
}

pub struct Pass<'a> {
    policy: &'a Policy,
    case: Case<'a>,
    workspace: &'a Workspace,
    options: Options<'a>,
    pub decision: Decision,
    pub steps: Vec<Step>,
    /// What refuses the job unless a rule does so in better words.
    fallback: Option<Box<Finding>>,
}

impl<'a> Pass<'a> {
    #[inline]
    pub fn new(policy: &'a Policy, case: Case<'a>, workspace: &'a Workspace, options: Options<'a>) -> Self {
        Self {
            policy,
            case,
            workspace,
            options,
            decision: Decision::default(),
            steps: vec![],
            fallback: None,
        }
    }

    /// Leaves in `counts` those of the final job.
    #[inline(never)]
    pub fn run(&mut self, counts: &mut Counts) {
        let (policy, submission) = (self.policy, self.case.submission);
        let (mut gauges, mut edits, mut rewritten) = (Gauges::UNKNOWN, Edits::new(), None::<Box<Job>>);
        let mut from = if self.options.exempt { policy.rules.len() } else { 0 };
        loop {
            // A scope borrows the job, so it lasts only up to the next rule that changes it.
            let scope = Scope::new(
                self.case,
                rewritten.as_deref().unwrap_or(&submission.job),
                counts,
                self.workspace,
            );
            // `explain` goes without the sieve, so tests can hold the two against each other.
            if from < policy.rules.len() && !self.options.explains {
                policy.sieve.read(&scope, &mut gauges);
            }
            let Some((rule, finding)) = self.next_rewrite(&mut from, &scope, &gauges, &mut edits) else {
                break;
            };
            drop(scope);
            let job = rewritten.get_or_insert_with(|| submission.job.boxed_copy());
            let changed = self.carry_out(rule, &edits, job, finding);
            counts.follow(job, changed);
        }
        if self.fallback.is_some() {
            self.fall_back();
        }
        self.decision.rewritten = rewritten.filter(|_| !self.decision.changed.is_empty());
    }

    /// Goes on to the next rule that wants `edits`. When there is none, it judges the job.
    #[inline]
    fn next_rewrite<'s>(
        &mut self,
        from: &mut usize,
        scope: &Scope<'s>,
        gauges: &Gauges,
        edits: &mut Edits<'a>,
    ) -> Option<(&'a Rule, Option<Box<Finding>>)>
    where
        'a: 's,
    {
        let (policy, mut is_final) = (self.policy, false);
        let evaluator = Evaluator::new(&policy.program, scope);
        loop {
            let next = policy.sieve.next(*from, self.case.submission.update.is_some(), gauges);
            let next = next.and_then(|(at, holds)| {
                *from = at + 1;
                Some((policy.rules.get(at)?, holds))
            });
            if !is_final && next.is_none_or(|(rule, _)| rule.rewrites.is_empty()) {
                is_final = true;
                too_many_nodes(scope.job(View::Job)).inspect(|excess| self.apply_builtin(excess));
            }
            match next? {
                (rule, _) if !self.takes(rule) => {}
                (rule, _) if is_final => self.judge(rule, &evaluator),
                (rule, holds) => {
                    if let Some(finding) = self.plan(rule, holds, &evaluator, edits) {
                        return Some((rule, finding));
                    }
                }
            }
        }
    }

    #[inline]
    fn takes(&self, rule: &Rule) -> bool {
        (self.options.rehearses || !rule.audit)
            && !self.is_over()
            && self.options.skipped.iter().all(|&name| name != rule.name)
    }

    #[inline]
    fn is_over(&self) -> bool {
        self.decision.outcome != Outcome::Accept && !self.options.rehearses
    }

    /// Fills `edits` with what `rule` wants. `Some` if it wants any, with what it has to say of them.
    #[inline]
    fn plan(
        &mut self,
        rule: &'a Rule,
        holds: bool,
        evaluator: &Evaluator,
        edits: &mut Edits<'a>,
    ) -> Option<Option<Box<Finding>>> {
        edits.clear();
        if !holds && rule.is_needless(evaluator.scope) {
            return None;
        }
        let mut finding = None;
        let planned = self.each_turn(rule, holds, evaluator, || {
            for rewrite in &rule.rewrites {
                if !rewrite.is_needless(evaluator.scope, edits) {
                    rewrite.plan(evaluator, edits)?;
                }
            }
            if (rule.speaks || self.options.explains) && finding.is_none() && !edits.is_empty() {
                finding = Some(self.finding(rule, Verdict::Rewrite, evaluator));
            }
            Ok(false)
        });
        match planned {
            Ok(_) => (!edits.is_empty()).then_some(finding),
            Err(halt) => {
                self.fail(rule, &halt, Some(evaluator));
                None
            }
        }
    }

    #[inline]
    fn carry_out(
        &mut self,
        rule: &Rule,
        edits: &Edits,
        job: &mut Job,
        finding: Option<Box<Finding>>,
    ) -> Fields {
        let before = self.options.explains.then(|| job.boxed_copy());
        let mut changed = Fields::empty();
        for edit in edits {
            match edit.apply(job, self.case.cluster, self.workspace) {
                Ok(fields) => changed |= fields,
                Err(halt) => self.fail(rule, &halt, None),
            }
        }
        if changed.contains(Field::Partitions) && (self.fallback.is_some() || job.has_no_partition_left()) {
            self.mind_partitions(rule, job);
        }
        self.decision.changed |= changed;
        match finding {
            None if changed.is_empty() => {}
            None => self.fire(Fired { rule: rule.name, verdict: Verdict::Rewrite, audit: rule.audit }),
            Some(finding) => {
                self.report_rewrite(*finding, edits, before.as_deref().map(|before| (before, &*job)), changed)
            }
        }
        changed
    }

    #[inline(never)]
    fn judge(&mut self, rule: &Rule, evaluator: &Evaluator) {
        match self.each_turn(rule, false, evaluator, || Ok(true)) {
            Ok(false) => {}
            Ok(true) => {
                let verdict = if rule.denies.is_some() { Verdict::Deny } else { Verdict::Warn };
                self.report(*self.finding(rule, verdict, evaluator));
            }
            Err(halt) => self.fail(rule, &halt, Some(evaluator)),
        }
    }

    /// Calls `act` for each partition and QOS in which the condition holds, until it gives true.
    /// The sieve may know that it `holds` in all.
    #[inline]
    fn each_turn(
        &self,
        rule: &Rule,
        holds: bool,
        evaluator: &Evaluator,
        mut act: impl FnMut() -> Evaluated<bool>,
    ) -> Evaluated<bool> {
        evaluator.scope.rewind();
        loop {
            if (holds || evaluator.test(rule.when)?) && act()? {
                return Ok(true);
            }
            if !evaluator.scope.advance() {
                return Ok(false);
            }
            self.workspace.charge(rule.rest.steps + evaluator.scope.steps_of_a_turn())?;
        }
    }
}
