//! Passes over the rules that cannot fire for a job, without evaluating them.
//!
//! The hook runs with cold caches, where walking each rule's tree costs more than all else. Most
//! conditions only compare a few facts, so these are read once, and each condition becomes a chain
//! of comparisons that one small loop runs. What the sieve cannot tell, it leaves to the evaluator.

use smallvec::{SmallVec, smallvec};

use super::eval::{Function, Id, Node, Operator, Program, Relation};
use super::facts::{Fact, Measure, Scope, View, minutes};
use super::rewrite::Rewrite;
use super::rule::{On, Rule};
use super::value::Value;
use crate::cluster::Text;
use crate::job::{Field, Fields, Sharing};

/// The most names that conditions are sieved by. Each job's are looked up among them.
const WORDS: usize = 48;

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

/// A job's value for each [`Gauge`]; NaN where it has no single one, or reading it would fail.
pub struct Gauges([f64; 32]);

impl Gauges {
    pub const UNKNOWN: Self = Self([f64::NAN; 32]);
}

/// A constant times two gauges.
#[derive(Clone, Copy, Debug)]
struct Product(i32, [u8; 2]);

#[derive(Clone, Copy, Debug)]
struct Probe {
    scales: [i32; 2],
    gauges: [u8; 4],
    /// A bit each for less, equal and greater.
    holds: u8,
    yes: u16,
    no: u16,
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
    pub fn new(rules: &[Rule], program: &Program) -> Self {
        let mut builder = Builder {
            sieve: Self { starts: smallvec![[END; 2]; rules.len()], ..Self::default() },
            program,
            exact: true,
        };
        for (event, on) in [On::Submit, On::Update].into_iter().enumerate() {
            let mut next = END;
            for (at, rule) in rules.iter().enumerate().rev() {
                if rule.on.is_none_or(|own| own == on) {
                    next = builder.rule(rule, RULE | at as u16, next);
                }
                builder.sieve.starts[at][event] = next;
            }
        }
        builder.sieve
    }

    /// The first rule from `from` on that may fire, and whether its condition surely holds.
    #[inline(never)]
    pub fn next(&self, from: usize, is_update: bool, gauges: &Gauges) -> Option<(usize, bool)> {
        let (mut at, mut sure) = (self.starts.get(from)?[usize::from(is_update)], true);
        let probes = self.probes.as_slice();
        while let Some(probe) = probes.get(usize::from(at)) {
            let [a, b, c, d] = probe.gauges.map(|gauge| gauges.0[usize::from(gauge) % 32]);
            let (left, right) = (f64::from(probe.scales[0]) * a * b, f64::from(probe.scales[1]) * c * d);
            // Past 2^53 doubles skip whole numbers. This is also false for NaN.
            let known = left.abs() + right.abs() < 9e15;
            let order = u8::from(left >= right) + u8::from(left > right);
            sure &= known;
            at =
                std::hint::select_unpredictable(known & (probe.holds >> order & 1 == 0), probe.no, probe.yes);
        }
        (at != END).then_some((usize::from(at & !(RULE | EXACT)), sure && at & EXACT != 0))
    }

    /// Reads the job in `scope`, as [`Scope::read`] would.
    #[inline(never)]
    pub fn read(&self, scope: &Scope, gauges: &mut Gauges) {
        let (job, values) = (scope.job(View::Job), &mut gauges.0);
        let Ok(asked) = scope.counted() else { return *gauges = Gauges::UNKNOWN };
        let number = |count: u64| Value::count(count).int() as f64;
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
        if only_partition < 0.0 && partition != first {
            only_partition = -2.0;
        }
        let time = job.time_limit.map_or(f64::NAN, |limit| minutes(limit).int() as f64);
        values[..Gauge::Given as usize].copy_from_slice(&[
            1.0,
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
            [-3.0, first_model, f64::NAN][models.min(2) as usize],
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
    fn word(&self, name: Option<&str>) -> f64 {
        let place =
            |name| self.words.iter().position(|word| word == name).map_or(-1.0, |at| at as i32 as f64);
        name.map_or(f64::NAN, place)
    }
}

struct Builder<'p> {
    sieve: Sieve,
    program: &'p Program,
    exact: bool,
}

impl Builder<'_> {
    /// Each method gives the start of a chain that ends at `yes` if its test may hold, and else at `no`.
    fn rule(&mut self, rule: &Rule, fires: u16, no: u16) -> u16 {
        let first = self.sieve.probes.len();
        self.exact = true;
        let needed = rule.rewrites.iter().fold(no, |no, rewrite| self.needed(rewrite, fires, no));
        let start =
            self.condition(rule.when, true, if rule.rewrites.is_empty() { fires } else { needed }, no);
        let mark = |at: u16| if at == fires && self.exact { at | EXACT } else { at };
        self.sieve.probes[first..].iter_mut().for_each(|probe| probe.yes = mark(probe.yes));
        mark(start)
    }

    fn needed(&mut self, rewrite: &Rewrite, yes: u16, no: u16) -> u16 {
        let (gauge, holds) = match rewrite.fact {
            _ if !rewrite.is_default() => return yes,
            Fact::GpuTypes => (Some(Gauge::UntypedGpus as u8), 0b100),
            Fact::Gpus(_) | Fact::GpusPerNode(_) => (Some(Gauge::Gpus as u8), 0b010),
            _ => (given(rewrite.fields), 0b010),
        };
        gauge.map_or(yes, |gauge| {
            self.probe(Some([Product(1, [gauge, 0]), Product(0, [0; 2])]), holds, yes, no)
        })
    }

    /// Tests whether the condition is `wanted`.
    fn condition(&mut self, id: Id, wanted: bool, yes: u16, no: u16) -> u16 {
        let signed = |holds: u8| if wanted { holds } else { !holds };
        let (sides, holds) = match self.node(id) {
            Node::Bool(truth) => return if truth == wanted { yes } else { no },
            Node::Not(operand) => return self.condition(operand, !wanted, yes, no),
            node @ (Node::And(a, b) | Node::Or(a, b)) if self.has_room() => {
                let second = self.condition(b, wanted, yes, no);
                let (yes, no) =
                    if matches!(node, Node::And(..)) == wanted { (second, no) } else { (yes, second) };
                return self.condition(a, wanted, yes, no);
            }
            Node::CompareInts(relation, a, b) => (self.product(a).zip(self.product(b)), bits(relation)),
            Node::SameText(a, b) => (self.name(a).zip(self.name(b)), 0b010),
            Node::Call(Function::InList, operands) => {
                let &[item, list] = &self.program.operands[operands.range()] else {
                    return self.probe(None, 0, yes, no);
                };
                match (self.node(list), self.name(item)) {
                    (Node::Constant(list), Some(item)) => return self.among(item, list, wanted, yes, no),
                    (Node::Fact(View::Job, Fact::GpuTypes), item) => {
                        (item.zip(Some(single(Gauge::OnlyModel))), 0b010)
                    }
                    (Node::Fact(View::Job, Fact::Partitions), item) => {
                        (item.zip(Some(single(Gauge::OnlyPartition))), 0b010)
                    }
                    _ => (None, 0),
                }
            }
            _ => (self.product(id).zip(Some(Product(0, [0; 2]))), 0b100),
        };
        self.probe(sides.map(Into::into), signed(holds), yes, no)
    }

    fn among(&mut self, item: Product, list: u32, wanted: bool, yes: u16, no: u16) -> u16 {
        let names = self.program.constants[list as usize].value().items();
        let Some(words) = names
            .map(|name| self.word(name.text()))
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty())
        else {
            return self.probe(None, 0, yes, no);
        };
        words.into_iter().fold(if wanted { no } else { yes }, |rest, word| match wanted {
            true => self.probe(Some([item, word]), 0b010, yes, rest),
            false => self.probe(Some([item, word]), 0b101, rest, no),
        })
    }

    fn has_room(&self) -> bool {
        self.sieve.probes.len() < usize::from(RULE) - 1
    }

    fn probe(&mut self, sides: Option<[Product; 2]>, holds: u8, yes: u16, no: u16) -> u16 {
        let Some([Product(left, [a, b]), Product(right, [c, d])]) = sides.filter(|_| self.has_room()) else {
            self.exact = false;
            return yes;
        };
        self.sieve.probes.push(Probe { scales: [left, right], gauges: [a, b, c, d], holds, yes, no });
        self.sieve.probes.len() as u16 - 1
    }

    fn node(&self, id: Id) -> Node {
        self.program.nodes[id as usize]
    }

    /// A number or a truth, as a product.
    fn product(&self, id: Id) -> Option<Product> {
        Some(match self.node(id) {
            Node::Int(number) => Product(number.try_into().ok()?, [0; 2]),
            Node::Given(View::Job, fields) => Product(1, [given(fields)?, 0]),
            Node::Fact(View::Job, fact) => single(match fact {
                Fact::Gpus(Measure::Asked) => Gauge::Gpus,
                Fact::UntypedGpus => Gauge::UntypedGpus,
                Fact::Nodes => Gauge::Nodes,
                Fact::Tasks => Gauge::Tasks,
                Fact::CpusPerTask => Gauge::CpusPerTask,
                Fact::TimeLimit => Gauge::TimeLimit,
                Fact::Exclusive => Gauge::Exclusive,
                Fact::Interactive => Gauge::Interactive,
                _ => return None,
            }),
            Node::Call(Function::Size, operands) => {
                let list = self.node(*self.program.operands[operands.range()].first()?);
                matches!(list, Node::Fact(View::Job, Fact::GpuTypes)).then_some(single(Gauge::Models))?
            }
            Node::Arithmetic(Operator::Multiply, a, b) => {
                let (Product(first, ours), Product(second, theirs)) = (self.product(a)?, self.product(b)?);
                // A factor of 0 would hide that the others overflow.
                let scale = first.checked_mul(second).filter(|&scale| scale != 0)?;
                let mut gauges = ours.into_iter().chain(theirs).filter(|&gauge| gauge != Gauge::One as u8);
                let product = Product(scale, [(); 2].map(|()| gauges.next().unwrap_or(0)));
                gauges.next().is_none().then_some(product)?
            }
            _ => return None,
        })
    }

    /// A string, as its place among the words.
    fn name(&mut self, id: Id) -> Option<Product> {
        match self.node(id) {
            Node::Text(run) => self.word(&self.program.texts[run.range()]),
            Node::Fact(View::Job, Fact::Partition) => Some(single(Gauge::OnlyPartition)),
            Node::Fact(View::Job, Fact::FirstGpuType) => Some(single(Gauge::FirstModel)),
            _ => None,
        }
    }

    fn word(&mut self, word: &str) -> Option<Product> {
        let words = &mut self.sieve.words;
        let at = words.iter().position(|known| known == word).unwrap_or(words.len());
        if at == words.len() && at < WORDS {
            words.push(word.into());
        }
        (at < WORDS).then_some(Product(at as i32, [0; 2]))
    }
}

fn single(gauge: Gauge) -> Product {
    Product(1, [gauge as u8, 0])
}

fn given(fields: Fields) -> Option<u8> {
    let options =
        |field| if field == Field::Memory { field | Field::MemoryPerGpu } else { Fields::only(field) };
    GIVEN.iter().position(|&field| options(field) == fields).map(|at| Gauge::Given as u8 + at as u8)
}

fn bits(relation: Relation) -> u8 {
    use std::cmp::Ordering::{Equal, Greater, Less};
    [Less, Equal, Greater]
        .into_iter()
        .rev()
        .fold(0, |bits, order| bits << 1 | u8::from(relation.holds(order)))
}
