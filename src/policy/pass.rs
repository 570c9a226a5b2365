//! One run through a policy's rules: the rewrites in order, and then the refusals and warnings.

use enumset::enum_set;

use super::Policy;
use super::decision::{Code, Decision, Fired, Outcome, Verdict};
use super::eval::{Evaluator, Id};
use super::explain::{Change, Step, shown};
use super::facts::{Case, Counts, Scope, View};
use super::rewrite::Edits;
use super::rule::Rule;
use super::settings::{Mode, NodesOverTasks, OnError};
use super::sieve::Gauges;
use super::value::{Evaluated, Halt, Workspace};
use crate::job::{Field, Fields, Job, too_many_nodes};
use crate::printable;

/// The bytes of a rule's message, and of its help, that reach the user.
pub const MAX_MESSAGE: usize = 2048;

/// The place of the built-in rule among a policy's names.
const BUILTIN: u16 = 0;

/// The fields that an update must touch for the built-in rule to judge it.
const SIZES: Fields = enum_set!(
    Field::MinNodes
        | Field::MaxNodes
        | Field::Tasks
        | Field::RequiredNodes
        | Field::TresPerJob
        | Field::TresPerNode
);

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

/// What a rule has to say.
pub struct Finding {
    pub rule: Option<u16>,
    pub verdict: Verdict,
    pub code: Code,
    pub audit: bool,
    pub text: String,
    pub help: String,
    pub values: Vec<(String, String)>,
    pub changes: Vec<Change>,
}

impl Finding {
    pub fn refusal(rule: Option<u16>, code: Code, text: impl ToString, help: impl Into<String>) -> Box<Self> {
        let (text, help) = (printable(&text.to_string()).into(), printable(&help.into()).into());
        Box::new(Self {
            rule,
            verdict: Verdict::Deny,
            code,
            audit: false,
            text,
            help,
            values: vec![],
            changes: vec![],
        })
    }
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
                self.fail(rule, halt, Some(evaluator));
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
                Err(halt) => self.fail(rule, halt, None),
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
                self.report_rewrite(finding, edits, before.as_deref().map(|before| (before, &*job)), changed)
            }
        }
        changed
    }

    #[cold]
    fn report_rewrite(
        &mut self,
        mut finding: Box<Finding>,
        edits: &Edits,
        jobs: Option<(&Job, &Job)>,
        changed: Fields,
    ) {
        if let Some((before, after)) = jobs {
            finding.changes.extend(
                edits.iter().filter_map(|edit| Change::of(edit.rewrite.fact, self.case, before, after)),
            );
            finding.changes.dedup();
        }
        if !changed.is_empty() {
            self.report(finding);
        }
    }

    /// A job whose list stays empty is refused: Slurm would send it to the default partition.
    #[cold]
    fn mind_partitions(&mut self, rule: &Rule, job: &Job) {
        self.fallback.take_if(|finding| finding.verdict == Verdict::Deny);
        if job.has_no_partition_left() && self.fallback.is_none() {
            let text = "none of the partitions that the job could go to will take it";
            let mut finding =
                Finding::refusal(Some(rule.name), Code::Partition, text, "choose another with --partition");
            finding.audit = rule.audit;
            self.fallback = Some(finding);
        }
    }

    #[cold]
    fn fall_back(&mut self) {
        if let Some(finding) = self.fallback.take().filter(|_| self.decision.outcome == Outcome::Accept) {
            self.report(finding);
        }
    }

    #[inline(never)]
    fn judge(&mut self, rule: &Rule, evaluator: &Evaluator) {
        match self.each_turn(rule, false, evaluator, || Ok(true)) {
            Ok(false) => {}
            Ok(true) => {
                let verdict = if rule.denies.is_some() { Verdict::Deny } else { Verdict::Warn };
                self.report(self.finding(rule, verdict, evaluator));
            }
            Err(halt) => self.fail(rule, halt, Some(evaluator)),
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
            self.workspace.charge(rule.rest.steps)?;
        }
    }

    #[cold]
    fn apply_builtin(&mut self, excess: &crate::job::TooManyNodes) {
        let (settings, update) = (&self.policy.settings, self.case.submission.update.as_deref());
        let audit = settings.mode == Mode::Audit;
        if (audit && !self.options.rehearses)
            || self.is_over()
            || update.is_some_and(|update| update.sets.is_disjoint(SIZES))
        {
            return;
        }
        let mut finding = Finding::refusal(Some(BUILTIN), Code::Tasks, excess, excess.help(update.is_some()));
        finding.audit = audit;
        if settings.nodes_over_tasks == NodesOverTasks::Warn {
            finding.verdict = Verdict::Warn;
        }
        self.report(finding);
    }

    #[cold]
    fn finding(&self, rule: &Rule, verdict: Verdict, evaluator: &Evaluator) -> Box<Finding> {
        // A message that cannot be written must not change the verdict.
        let text = |id: Option<Id>| {
            let text = id.map_or(Ok(""), |id| evaluator.text(id)).ok()?.trim();
            Some(text[..text.floor_char_boundary(MAX_MESSAGE)].to_string())
        };
        Box::new(Finding {
            rule: Some(rule.name),
            verdict,
            code: rule.denies.unwrap_or(Code::Access),
            audit: rule.audit,
            text: text(rule.rest.message).unwrap_or_else(|| "the site's policy applies to this job".into()),
            help: text(rule.rest.help).unwrap_or_default(),
            values: self.values(rule, evaluator),
            changes: vec![],
        })
    }

    fn values(&self, rule: &Rule, evaluator: &Evaluator) -> Vec<(String, String)> {
        let watches = rule.rest.watches.iter().filter(|_| self.options.explains);
        watches
            .map(|watch| (watch.label.clone(), shown(evaluator.value(watch.value.id), &watch.value.ty)))
            .collect()
    }

    #[cold]
    fn fail(&mut self, rule: &Rule, halt: Box<Halt>, evaluator: Option<&Evaluator>) {
        let (code, text, help) = match *halt {
            _ if self.decision.outcome != Outcome::Accept => return,
            Halt::NoPartitionLeft => return,
            Halt::NotYetKnown if self.options.rehearses => return,
            Halt::NotYetKnown => {
                self.decision.outcome = Outcome::Retry;
                let name = &self.policy.names[usize::from(rule.name)];
                self.decision.message =
                    format!("gresgate: rule {name} is waiting for facts about you or the cluster; try again");
                return;
            }
            Halt::NoSuchPartition(name) => {
                (Code::Partition, format!("there is no partition {name:?}"), "sinfo lists the partitions")
            }
            Halt::Fault(cause) => (
                Code::Access,
                format!("a rule cannot judge this job: {cause}"),
                "show this to your administrators",
            ),
        };
        let mut finding =
            Finding::refusal(Some(rule.name), code, &text[..text.floor_char_boundary(MAX_MESSAGE)], help);
        (finding.verdict, finding.audit) = (Verdict::Error, rule.audit);
        finding.values = evaluator.map(|evaluator| self.values(rule, evaluator)).unwrap_or_default();
        if self.policy.settings.on_error == OnError::Accept || self.options.rehearses {
            self.report(finding);
        } else if self.fallback.as_ref().is_none_or(|earlier| earlier.verdict != Verdict::Error) {
            self.fallback = Some(finding);
        }
    }

    #[inline]
    fn fire(&mut self, fired: Fired) {
        if self.decision.fired.last() != Some(&fired) {
            self.decision.fired.push(fired);
        }
    }

    #[cold]
    pub fn report(&mut self, finding: Box<Finding>) {
        let Finding { rule, verdict, code, audit, text, help, values, changes } = *finding;
        let refuses = verdict == Verdict::Deny
            || (verdict == Verdict::Error && self.policy.settings.on_error == OnError::Reject);
        let name = rule.map(|rule| self.policy.names[usize::from(rule)].clone());
        let mut message = String::new();
        if refuses || !text.is_empty() {
            let what =
                if self.case.submission.update.is_some() { "update refused: " } else { "job refused: " };
            let rule = name.as_ref().map(|name| format!(" (rule {name})")).unwrap_or_default();
            let help = if help.is_empty() { help } else { format!("\nhelp: {help}") };
            message = format!("gresgate: {}{text}{rule}{help}", if refuses { what } else { "" });
        }
        let said = &mut self.decision.message;
        if self.decision.outcome == Outcome::Accept && refuses {
            self.decision.outcome = Outcome::Reject(code);
            said.clone_from(&message);
        } else if self.decision.outcome == Outcome::Accept && !message.is_empty() {
            *said += if said.is_empty() { "" } else { "\n" };
            *said += &message;
        }
        if let Some((rule, name)) = rule.zip(name) {
            self.fire(Fired { rule, verdict, audit });
            self.steps.extend(self.options.explains.then_some(Step {
                rule: name,
                verdict,
                audit,
                values,
                changes,
                message,
            }));
        }
    }
}
