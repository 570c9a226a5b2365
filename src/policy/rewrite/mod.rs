//! Rules that change a job.

mod apply;
mod constraint;
mod gpus;
mod lists;
mod load;
mod targets;

pub use load::read;
use smallvec::SmallVec;
pub use targets::{Kind, TARGETS, VERBS, Verb};

use super::eval::{Evaluator, Id};
use super::facts::{Fact, Scope, View, minutes};
use super::value::{Evaluated, Value, fault};
use crate::cluster::Text;
use crate::gres;
use crate::job::{Fields, Update};

#[derive(Clone, Debug)]
pub struct Rewrite {
    pub fact: Fact,
    kind: Kind,
    /// The options behind `fact`.
    pub fields: Fields,
    pub action: Action,
    pub value: Id,
    /// The value is the same for every job, and this if it is a number.
    pub constant: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Set,
    Default,
    AtLeast,
    AtMost,
    Add,
    Remove,
    Keep,
    Rename(Box<str>),
}

/// A rewrite with its value worked out, so that it no longer borrows from the job.
pub struct Edit<'p> {
    pub rewrite: &'p Rewrite,
    number: i64,
    text: Text,
}

pub type Edits<'p> = SmallVec<[Edit<'p>; 2]>;

impl Rewrite {
    /// Adds to `edits` what this does to the job in the partition that is being judged.
    ///
    /// Over several partitions the first `set` or `default` stands, the tightest `clamp`, and every
    /// change to a list.
    pub fn plan<'p>(&'p self, evaluator: &Evaluator, edits: &mut Edits<'p>) -> Evaluated<()> {
        let (number, text) = match self.kind {
            Kind::Flag => (evaluator.test(self.value)?.into(), ""),
            Kind::Text | Kind::Names | Kind::Nodes => (0, evaluator.text(self.value)?),
            _ => (self.constant.map_or_else(|| evaluator.int(self.value), Ok)?, ""),
        };
        let (edit, scope) = (Edit { rewrite: self, number, text: text.into() }, evaluator.scope);
        // A constant was checked at load, and any names will do for partitions.
        let is_checked = self.constant.is_some() || self.fact == Fact::Partitions;
        if is_checked && scope.case.submission.update.is_none() && !self.is_clamp() {
            edits.push(edit);
            return Ok(());
        }
        self.plan_with_care(edit, scope, edits)
    }

    fn plan_with_care<'p>(&'p self, edit: Edit<'p>, scope: &Scope, edits: &mut Edits<'p>) -> Evaluated<()> {
        let earlier =
            edits.iter().position(|edit| std::ptr::eq(edit.rewrite, self)).filter(|_| self.is_clamp());
        if self.is_clamp() {
            let now = earlier.map_or_else(|| self.bounded(scope), |at| Ok(edits[at].number))?;
            if if self.action == Action::AtMost { now <= edit.number } else { now >= edit.number } {
                return Ok(());
            }
        }
        let value = if edit.text.is_empty() { Value::Int(edit.number) } else { Value::Text(&edit.text) };
        check(self.fact, self.kind, &self.action, value).map_err(fault)?;
        if scope.case.submission.update.as_ref().is_none_or(|update| self.is_permitted(update, value)) {
            edits.push(edit);
            if let Some(at) = earlier {
                edits.swap_remove(at);
            }
        }
        Ok(())
    }

    pub fn is_default(&self) -> bool {
        self.action == Action::Default
    }

    fn is_clamp(&self) -> bool {
        matches!(self.action, Action::AtLeast | Action::AtMost)
    }

    /// The value that a clamp holds against its bound. Of a range of nodes, that is the nearer end.
    fn bounded(&self, scope: &Scope) -> Evaluated<i64> {
        match scope.job(View::Job).max_nodes {
            Some(most) if self.fact == Fact::Nodes && self.action == Action::AtMost => Ok(most.into()),
            _ => scope.read(View::Job, self.fact).map(Value::int),
        }
    }

    /// A rewrite of an update has only the user's rights, and Slurm drops the rest of an update that
    /// exceeds them.
    fn is_permitted(&self, update: &Update, value: Value) -> bool {
        let is_set = !update.sets.is_disjoint(self.fields);
        match self.fact {
            _ if !update.pending && !is_set => false,
            Fact::Exclusive => false,
            Fact::Nice => value.int() >= 0,
            Fact::TimeLimit => {
                is_set || update.old.time_limit.is_none_or(|old| value.int() <= minutes(old).int())
            }
            _ => true,
        }
    }

    /// The job, or an edit for an earlier partition, leaves this nothing to do.
    pub fn is_needless(&self, scope: &Scope, edits: &Edits) -> bool {
        let is_single = matches!(self.action, Action::Set | Action::Default | Action::Rename(_));
        if is_single && edits.iter().any(|edit| std::ptr::eq(edit.rewrite, self)) {
            return true;
        }
        let asked = || scope.counted().as_ref().ok();
        match self.fact {
            Fact::GpuTypes if self.is_default() => asked().is_some_and(|asked| asked.gpus_of(None) == 0),
            Fact::Gpus(_) | Fact::GpusPerNode(_) => {
                self.is_default() && asked().is_some_and(|asked| asked.gpus > 0)
            }
            Fact::GpuTypes | Fact::CpusPerGpu | Fact::MemoryPerGpu
                if asked().is_some_and(|asked| asked.gpus == 0) =>
            {
                true
            }
            _ => self.is_default() && scope.given(View::Job, self.fields),
        }
    }
}

/// Whether Slurm can hold `value` in the field.
fn check(fact: Fact, kind: Kind, action: &Action, value: Value) -> Result<(), String> {
    let (least, most) = match (kind, fact) {
        (Kind::Text, Fact::GpuTypes) if !is_model(value.text()) => {
            return Err(unfit(value.text(), "a GPU model"));
        }
        (Kind::Names, Fact::Gres) if !is_other_gres(value.text()) => {
            return Err(unfit(value.text(), "a GRES other than GPUs, such as \"scratch:10\""));
        }
        (Kind::Flag | Kind::Text | Kind::Names | Kind::Nodes, _) => return Ok(()),
        (_, Fact::Nice) => (-2_147_483_645, 2_147_483_645),
        (Kind::Number, _) => (0, i32::MAX.into()),
        // Slurm keeps these in 16 bits, with its marks for "unset" at the top.
        (_, Fact::CpusPerTask | Fact::CpusPerNode | Fact::CpusPerGpu) => (1, 0xfff0),
        (Kind::Count, _) => (1, i32::MAX.into()),
        (_, Fact::MemoryPerNode) if matches!(action, Action::Set | Action::Default) => (0, 1 << 50),
        (Kind::Memory, _) => (1, 1 << 50),
        (Kind::Time, _) => (1, i64::MAX),
    };
    if (least..=most).contains(&value.int()) { Ok(()) } else { Err(out_of_range(value.int(), least, most)) }
}

fn is_model(name: &str) -> bool {
    // Slurm would read a number as the count.
    let is_number =
        name.trim_end_matches(['k', 'K', 'm', 'M', 'g', 'G']).bytes().all(|byte| byte.is_ascii_digit());
    name.is_empty() || !(is_number || name.bytes().any(|byte| byte <= b' ' || b",:=()".contains(&byte)))
}

fn is_other_gres(list: &str) -> bool {
    gres::items(list).all(|item| item.is_ok_and(|item| !item.is_gpu()))
}

fn unfit(text: &str, wanted: &str) -> String {
    format!("{text:?} is not {wanted}")
}

fn out_of_range(number: i64, least: i64, most: i64) -> String {
    let (side, bound) = if number < least { ("least", least) } else { ("most", most) };
    format!("Slurm cannot take {number} here: the {side} is {bound}")
}
