//! Works out what a rule's rewrites would do, before any of them changes the job.

use smallvec::SmallVec;

use super::edit::{Action, Edit, Kind, Target};
use crate::cluster::{Cluster, Text};
use crate::job::{FIXED, Field, Fields, Job, Update};
use crate::policy::eval::{Evaluator, Id};
use crate::policy::facts::{Read, Scope, View, minutes};
use crate::policy::value::{EvalContext, Evaluated, Value, failure};

#[derive(Clone, Debug)]
pub struct Rewrite {
    /// The name under which a rule reads what this changes, and how.
    pub path: &'static str,
    pub read: Read,
    pub target: Target,
    pub action: Action,
    pub value: Id,
}

/// A rewrite with its value worked out, so that it no longer borrows from the job.
pub struct Planned<'p> {
    pub rewrite: &'p Rewrite,
    number: i64,
    text: Text,
}

pub type Plan<'p> = SmallVec<[Planned<'p>; 2]>;

impl Planned<'_> {
    /// Says which fields it changed.
    pub fn apply(
        &self,
        job: &mut Job,
        cluster: Option<&Cluster>,
        context: &EvalContext,
    ) -> Evaluated<Fields> {
        let Self { rewrite, number, ref text } = *self;
        (rewrite.target.apply)(job, &Edit { action: &rewrite.action, number, text, cluster, context })
    }
}

impl Rewrite {
    /// Adds to `plan` what this does to the job in the partition that is being judged.
    ///
    /// Over several partitions the first `set` or `default` stands, the tightest `clamp`, and every
    /// change to a list.
    pub fn plan<'p>(&'p self, evaluator: &Evaluator, plan: &mut Plan<'p>) -> Evaluated<()> {
        let (scope, kind) = (evaluator.scope, self.target.kind);
        let value = match kind {
            _ if self.action == Action::RenameEach => return self.plan_renames(evaluator, plan),
            Kind::Flag => Value::Int(evaluator.test(self.value)?.into()),
            _ if kind.is_text() => Value::Text(evaluator.text(self.value)?),
            _ => Value::Int(evaluator.int(self.value)?),
        };
        let (number, mut earlier) = (value.int(), None);
        if matches!(self.action, Action::AtLeast | Action::AtMost) {
            earlier = self.place_in(plan);
            let now = earlier.map_or_else(|| self.bounded(scope), |at| Ok(plan[at].number))?;
            if if self.action == Action::AtMost { now <= number } else { now >= number } {
                return Ok(());
            }
        }
        kind.check(&self.action, value).map_err(failure)?;
        if scope.inputs.submission.update.as_ref().is_none_or(|update| self.is_permitted(update, number)) {
            let mut text = Text::new(value.text());
            if kind == Kind::LowerCase {
                text.make_ascii_lowercase();
            }
            plan.push(Planned { rewrite: self, number, text });
            earlier.map(|at| plan.swap_remove(at));
        }
        Ok(())
    }

    fn plan_renames<'p>(&'p self, evaluator: &Evaluator, plan: &mut Plan<'p>) -> Evaluated<()> {
        let mut pairs = vec![];
        for old in (self.read)(evaluator.scope, View::Job)?.items() {
            let new = evaluator.with_local(old, |inner| inner.text(self.value))?;
            self.target.kind.check(&self.action, Value::Text(new)).map_err(failure)?;
            pairs.extend((new != old.text()).then(|| format!("{}:{new}", old.text())));
        }
        let update = evaluator.scope.inputs.submission.update.as_ref();
        if !pairs.is_empty() && update.is_none_or(|update| self.is_permitted(update, 0)) {
            plan.push(Planned { rewrite: self, number: 0, text: pairs.join(",").into() });
        }
        Ok(())
    }

    fn place_in(&self, plan: &[Planned]) -> Option<usize> {
        plan.iter().position(|planned| std::ptr::eq(planned.rewrite, self))
    }

    /// The value that a clamp holds against its bound. Of a range of nodes, that is the nearer end.
    fn bounded(&self, scope: &Scope) -> Evaluated<i64> {
        let caps_nodes = self.target.options.contains(Field::MaxNodes) && self.action == Action::AtMost;
        match scope.job(View::Job).max_nodes {
            Some(most) if caps_nodes => Ok(most.into()),
            _ => (self.read)(scope, View::Job).map(Value::int),
        }
    }

    /// A rewrite of an update has only the user's rights, and Slurm drops the rest of an update that
    /// exceeds them.
    fn is_permitted(&self, update: &Update, number: i64) -> bool {
        let options = self.target.options;
        let is_set = !update.sets.is_disjoint(options);
        let is_shorter = update.old.time_limit.is_none_or(|old| number <= minutes(old).int());
        (update.pending || is_set)
            && !options.is_subset(FIXED | Field::Sharing | Field::TasksPerNode | Field::SiteFactor)
            && (options != Field::Nice || number >= 0)
            && (options != Field::TimeLimit || is_set || is_shorter)
    }

    /// The job, or what is planned for an earlier partition, leaves this nothing to do.
    pub fn is_needless(&self, scope: &Scope, plan: &[Planned]) -> bool {
        let is_single =
            matches!(self.action, Action::Set | Action::Default | Action::Rename { .. } | Action::RenameEach);
        if is_single && self.place_in(plan).is_some() {
            return true;
        }
        let (is_default, asked) = (self.action == Action::Default, || scope.counted().as_ref().ok());
        match self.target.kind {
            Kind::GpuType if is_default => asked().is_some_and(|asked| asked.gpus_of(None) == 0),
            Kind::Variables => false,
            _ if self.path == "job.array_throttle" => {
                scope.job(View::Job).array.as_ref().is_none_or(|indexes| is_default && indexes.contains('%'))
            }
            Kind::Gpus => is_default && asked().is_some_and(|asked| asked.gpus > 0),
            _ if self.target.needs_gpus && asked().is_some_and(|asked| asked.gpus == 0) => true,
            _ => is_default && scope.given(View::Job, self.target.options),
        }
    }
}
