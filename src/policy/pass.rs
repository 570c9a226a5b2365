//! One run through a policy's rules: the rewrites in order, and then the refusals and warnings.

use enumset::enum_set;

use super::Policy;
use super::decision::{Code, Decision, Fired, Outcome, Verdict};
use super::eval::{Evaluator, Id};
use super::explain::{Change, Step, shown};
use super::facts::{Case, Counts, Scope};
use super::rewrite::Edits;
use super::rule::{On, Rule};
use super::settings::{Mode, NodesOverTasks, OnError};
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

/// The fields that the counts of a job do not depend on.
const UNCOUNTED: Fields = enum_set!(
    Field::Name
        | Field::Comment
        | Field::Partitions
        | Field::Account
        | Field::Qos
        | Field::TimeLimit
        | Field::Licenses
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
    pub fn run(&mut self, counts: &mut Counts) {
        let (asked, mut rewritten) = (&self.case.submission.job, None);
        if !self.options.exempt {
            self.rewrite(&mut rewritten, counts);
        }
        let job = rewritten.as_deref().unwrap_or(asked);
        if let Some(excess) = too_many_nodes(job) {
            self.apply_builtin(&excess);
        }
        if !self.options.exempt {
            self.judge(job, counts);
        }
        if let Some(finding) = self.fallback.take().filter(|_| self.decision.outcome == Outcome::Accept) {
            self.report(finding);
        }
        self.decision.rewritten = rewritten.filter(|_| !self.decision.changed.is_empty());
    }

    #[inline]
    fn takes(&self, rule: &Rule) -> bool {
        let event = if self.case.submission.update.is_some() { On::Update } else { On::Submit };
        (self.options.rehearses || !rule.audit)
            && rule.on.is_none_or(|on| on == event)
            && !self.options.skipped.contains(&rule.name)
    }

    #[inline]
    fn is_over(&self) -> bool {
        self.decision.outcome != Outcome::Accept && !self.options.rehearses
    }

    fn rewrite(&mut self, rewritten: &mut Option<Box<Job>>, counts: &mut Counts) {
        let (policy, asked) = (self.policy, &self.case.submission.job);
        let (mut rules, mut edits) = (policy.rewriters.iter(), Edits::new());
        loop {
            // A scope borrows the job, so it lasts only up to the next rule that changes it.
            let scope = Scope::new(self.case, rewritten.as_deref().unwrap_or(asked), counts, self.workspace);
            let evaluator = Evaluator::new(&policy.program, &scope);
            let Some((rule, finding)) =
                rules.find_map(|rule| Some((rule, self.plan(rule, &evaluator, &mut edits)?)))
            else {
                return;
            };
            drop(scope);
            let job = rewritten.get_or_insert_with(|| Box::new(asked.clone()));
            let changed = self.carry_out(rule, &edits, job, finding);
            if !changed.is_subset(UNCOUNTED) {
                counts.recount();
            }
        }
    }

    /// Fills `edits` with what `rule` wants. `Some` if it wants any, with what it has to say of them.
    #[inline]
    fn plan(
        &mut self,
        rule: &'a Rule,
        evaluator: &Evaluator,
        edits: &mut Edits<'a>,
    ) -> Option<Option<Box<Finding>>> {
        if !self.takes(rule) || self.is_over() {
            return None;
        }
        edits.clear();
        let (speaks, mut finding) = (rule.rest.message.is_some() || self.options.explains, None);
        let planned = self.each_turn(rule, evaluator, |pass| {
            rule.rewrites.iter().try_for_each(|rewrite| rewrite.plan(evaluator, edits))?;
            if speaks && finding.is_none() && !edits.is_empty() {
                finding = Some(pass.finding(rule, Verdict::Rewrite, evaluator));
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

    fn carry_out(
        &mut self,
        rule: &Rule,
        edits: &Edits,
        job: &mut Job,
        finding: Option<Box<Finding>>,
    ) -> Fields {
        let before = self.options.explains.then(|| Box::new(job.clone()));
        let mut changed = Fields::empty();
        for edit in edits {
            match edit.apply(job, self.case.cluster, self.workspace) {
                Ok(fields) => changed |= fields,
                Err(halt) => self.fail(rule, &halt, None),
            }
        }
        if changed.contains(Field::Partitions) {
            self.mind_partitions(rule, job);
        }
        self.decision.changed |= changed;
        match finding {
            _ if changed.is_empty() => {}
            None => self.fire(Fired { rule: rule.name, verdict: Verdict::Rewrite, audit: rule.audit }),
            Some(mut finding) => {
                let changes = edits
                    .iter()
                    .filter_map(|edit| Change::of(edit.rewrite.fact, self.case, before.as_ref()?, job));
                finding.changes.extend(changes);
                finding.changes.dedup();
                self.report(finding);
            }
        }
        changed
    }

    /// A job whose list stays empty is refused: Slurm would send it to the default partition.
    #[inline]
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

    fn judge(&mut self, job: &Job, counts: &Counts) {
        let scope = Scope::new(self.case, job, counts, self.workspace);
        let evaluator = Evaluator::new(&self.policy.program, &scope);
        for rule in &self.policy.judges {
            if !self.takes(rule) || self.is_over() {
                continue;
            }
            match self.each_turn(rule, &evaluator, |_| Ok(true)) {
                Ok(false) => {}
                Ok(true) => {
                    let verdict = if rule.denies.is_some() { Verdict::Deny } else { Verdict::Warn };
                    self.report(self.finding(rule, verdict, &evaluator));
                }
                Err(halt) => self.fail(rule, &halt, Some(&evaluator)),
            }
        }
    }

    /// Calls `act` for each partition and QOS in which the condition holds, until it gives true.
    #[inline]
    fn each_turn(
        &self,
        rule: &Rule,
        evaluator: &Evaluator,
        mut act: impl FnMut(&Self) -> Evaluated<bool>,
    ) -> Evaluated<bool> {
        evaluator.scope.rewind();
        loop {
            match evaluator.test(rule.when).and_then(|holds| if holds { act(self) } else { Ok(false) }) {
                Ok(false) if evaluator.scope.advance() => self.workspace.charge(rule.rest.steps)?,
                Err(halt) if *halt == Halt::NoPartitionLeft => return Ok(false),
                done => return done,
            }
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
    fn fail(&mut self, rule: &Rule, halt: &Halt, evaluator: Option<&Evaluator>) {
        let (code, text, help) = match halt {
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
