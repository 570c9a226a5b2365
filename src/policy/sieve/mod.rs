//! Passes over the rules that cannot fire for a job, without evaluating them.
//!
//! The hook runs with cold caches, where walking each rule's tree costs more than all else. Most
//! conditions only compare a few facts, so these are read once, and each condition becomes a chain
//! of comparisons that one small loop runs. What the sieve cannot tell, it leaves to the evaluator.

mod build;
mod lower;
mod shortcut;

pub use shortcut::Shortcut;
use smallvec::SmallVec;

use super::facts::{Scope, View, minutes};
use super::value::Value;
use crate::cluster::Text;
use crate::job::{Field, Sharing};

/// A place in a chain: a probe, or with this bit a rule that may fire.
const RULE: u16 = 1 << 15;
/// With [`RULE`]: the probes say all that the rule's condition does.
const EXACT: u16 = 1 << 14;
const END: u16 = u16::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Gauge {
    One,
    Gpus,
    UntypedGpus,
    Nodes,
    Tasks,
    CpusPerTask,
    TimeLimit,
    Exclusive,
    Interactive,
    Models,
    // These three are places among the words.
    FirstModel,
    OnlyModel,
    OnlyPartition,
    /// The first of those that say whether one of [`GIVEN`] is given.
    Given,
}

const GIVEN: [Field; 6] =
    [Field::Partitions, Field::TimeLimit, Field::Memory, Field::Account, Field::Qos, Field::Comment];

/// A job's value for each [`Gauge`]. None is below 0, unless it is [`UNKNOWN`].
pub struct Gauges([i64; 32]);

/// The job has no single value, or reading it would fail.
const UNKNOWN: i64 = -1;

/// Places past all words: for no model at all, and for a model and a partition that are none of the words.
const NO_MODEL: i64 = 1 << 20;
const OTHER_NAME: i64 = NO_MODEL + 1;

impl Gauges {
    pub const UNKNOWN: Self = Self([UNKNOWN; 32]);
}

/// Compares two products, each of a scale and two gauges.
#[derive(Clone, Copy, Debug)]
struct Probe {
    scales: [i32; 2],
    gauges: [u8; 4],
    /// A bit each for less, equal and greater.
    holds: u8,
    /// The gauges in which a [`Shortcut`] stores the two products.
    stores: [u8; 2],
    /// Where the chain goes on if the comparison fails, and if it holds.
    next: [u16; 2],
}

/// The gauge for what need not be stored.
const SPARE: u8 = 31;

impl Probe {
    /// The two products, and whether both are known. It has no branch, since the predictor is cold too.
    #[inline(always)]
    fn sides(&self, gauges: &Gauges) -> ([i64; 2], bool) {
        let [a, b, c, d] = self.gauges.map(|gauge| gauges.0[usize::from(gauge) % 32]);
        let product = |scale: i32, first: i64, second| {
            let (part, overflows) = first.overflowing_mul(second);
            let (whole, overflows_too) = part.overflowing_mul(scale.into());
            (whole, overflows | overflows_too)
        };
        let (left, right) = (product(self.scales[0], a, b), product(self.scales[1], c, d));
        ([left.0, right.0], !(left.1 | right.1) & (a | b | c | d >= 0))
    }

    #[inline(always)]
    fn holds(&self, [left, right]: [i64; 2]) -> bool {
        u32::from(self.holds) >> (u32::from(left >= right) + u32::from(left > right)) & 1 != 0
    }
}

/// It lies within the policy, since each page of memory that the hook touches counts.
#[derive(Debug, Default)]
pub struct Sieve {
    probes: SmallVec<[Probe; 64]>,
    /// Where the chain starts from each rule on, for a submission and for an update.
    starts: SmallVec<[[u16; 2]; 32]>,
    words: SmallVec<[Text; 8]>,
}

impl Sieve {
    /// The first rule from `from` on that may fire, and whether its condition surely holds.
    #[inline(never)]
    pub fn next(&self, from: usize, is_update: bool, gauges: &Gauges) -> Option<(usize, bool)> {
        let (mut at, mut sure) = (self.starts.get(from)?[usize::from(is_update)], true);
        let probes = self.probes.as_slice();
        while let Some(probe) = probes.get(usize::from(at)) {
            let (sides, known) = probe.sides(gauges);
            (at, sure) = (probe.next[usize::from(!known | probe.holds(sides))], sure & known);
        }
        (at != END).then_some((usize::from(at & !(RULE | EXACT)), sure && at & EXACT != 0))
    }

    /// Reads the job in `scope`, as [`Scope::read`] would.
    #[inline(never)]
    pub fn read(&self, scope: &Scope, gauges: &mut Gauges) {
        let (job, values) = (scope.job(View::Job), &mut gauges.0);
        let Ok(asked) = scope.counted() else { return *gauges = Gauges::UNKNOWN };
        let number = |count: u64| Value::count(count).int();
        let (mut models, mut first, mut untyped) = (0, None, 0);
        for model in &asked.models {
            match &model.name {
                Some(name) => (models, first) = (models + 1, first.or(Some(name.as_str()))),
                None => untyped = model.gpus,
            }
        }
        let partition = scope.only_partition();
        let [first_model, mut only_partition] = [first, partition].map(|name| self.word(name));
        // Two names that are none of the words must still be told apart.
        if only_partition == OTHER_NAME && partition != first {
            only_partition += 1;
        }
        let time = job.time_limit.map_or(UNKNOWN, |limit| minutes(limit).int());
        values[..Gauge::Given as usize].copy_from_slice(&[
            1,
            number(asked.gpus),
            number(untyped),
            number(asked.nodes),
            number(asked.tasks),
            job.cpus_per_task.unwrap_or(1).into(),
            time,
            (job.sharing == Some(Sharing::Exclusive)).into(),
            job.interactive.into(),
            number(models),
            first_model,
            [NO_MODEL, first_model, UNKNOWN][models.min(2) as usize],
            only_partition,
        ]);
        let given = |field| job.has(field) & !job.defaulted.contains(field);
        values[Gauge::Given as usize..][..GIVEN.len()].copy_from_slice(&[
            (given(Field::Partitions) & !job.has_no_partition_left()).into(),
            given(Field::TimeLimit).into(),
            (given(Field::Memory) | given(Field::MemoryPerGpu)).into(),
            given(Field::Account).into(),
            given(Field::Qos).into(),
            given(Field::Comment).into(),
        ]);
    }

    #[inline(never)]
    fn word(&self, name: Option<&str>) -> i64 {
        let place = |name| self.words.iter().position(|word| word == name).map_or(OTHER_NAME, |at| at as i64);
        name.map_or(UNKNOWN, place)
    }
}
