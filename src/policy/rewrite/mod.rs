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
    action: Action,
    value: Id,
}

#[derive(Clone, Debug, PartialEq)]
enum Action {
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
        let earlier = edits.iter().position(|edit| std::ptr::eq(edit.rewrite, self));
        let is_single = matches!(self.action, Action::Set | Action::Default | Action::Rename(_));
        if (is_single && earlier.is_some()) || self.is_needless(evaluator)? {
            return Ok(());
        }
        let value = match self.kind {
            Kind::Flag => Value::Int(evaluator.test(self.value)?.into()),
            Kind::Text | Kind::Names | Kind::Nodes => Value::Text(evaluator.text(self.value)?),
            _ => Value::Int(evaluator.int(self.value)?),
        };
        if matches!(self.action, Action::AtLeast | Action::AtMost) {
            let now = match earlier {
                Some(at) => edits[at].number,
                None => self.bounded(evaluator.scope)?,
            };
            if if self.action == Action::AtMost { now <= value.int() } else { now >= value.int() } {
                return Ok(());
            }
        }
        check(self.fact, self.kind, &self.action, value).map_err(fault)?;
        if evaluator
            .scope
            .case
            .submission
            .update
            .as_ref()
            .is_some_and(|update| !self.is_permitted(update, value))
        {
            return Ok(());
        }
        edits.push(Edit { rewrite: self, number: value.int(), text: value.text().into() });
        if let Some(at) = earlier.filter(|_| matches!(self.action, Action::AtLeast | Action::AtMost)) {
            edits.swap_remove(at);
        }
        Ok(())
    }

    /// The value that a clamp holds against its bound. Of a range of nodes, that is the nearer end.
    #[inline]
    fn bounded(&self, scope: &Scope) -> Evaluated<i64> {
        match scope.job(View::Job).max_nodes {
            Some(most) if self.fact == Fact::Nodes && self.action == Action::AtMost => Ok(most.into()),
            _ => scope.read(View::Job, self.fact).map(Value::int),
        }
    }

    /// A rewrite of an update has only the user's rights, and Slurm drops the rest of an update that
    /// exceeds them.
    #[cold]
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

    fn is_needless(&self, evaluator: &Evaluator) -> Evaluated<bool> {
        let (scope, is_default) = (evaluator.scope, self.action == Action::Default);
        Ok(match self.fact {
            Fact::GpuTypes if is_default => scope.asked(View::Job)?.gpus_of(None) == 0,
            Fact::Gpus(_) | Fact::GpusPerNode(_) => is_default && scope.asked(View::Job)?.gpus > 0,
            Fact::GpuTypes | Fact::CpusPerGpu | Fact::MemoryPerGpu if scope.asked(View::Job)?.gpus == 0 => {
                true
            }
            _ => is_default && scope.given(View::Job, self.fields),
        })
    }
}

/// Whether Slurm can hold `value` in the field.
#[inline]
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

#[cold]
fn is_other_gres(list: &str) -> bool {
    gres::items(list).all(|item| item.is_ok_and(|item| !item.is_gpu()))
}

#[cold]
fn unfit(text: &str, wanted: &str) -> String {
    format!("{text:?} is not {wanted}")
}

#[cold]
fn out_of_range(number: i64, least: i64, most: i64) -> String {
    let (side, bound) = if number < least { ("least", least) } else { ("most", most) };
    format!("Slurm cannot take {number} here: the {side} is {bound}")
}
