//! Turns conditions into chains of probes.

use smallvec::smallvec;

use super::{END, EXACT, GIVEN, Gauge, Probe, RULE, SPARE, Sieve};
use crate::job::{Field, Fields};
use crate::policy::eval::{Function, Id, Node, Operator, Program, Relation};
use crate::policy::facts::{Fact, Measure, View};
use crate::policy::rewrite::Rewrite;
use crate::policy::rule::{On, Rule};

/// The most names that conditions are sieved by. Each job's are looked up among them.
const WORDS: usize = 48;

/// A constant times two gauges.
#[derive(Clone, Copy, Debug)]
pub struct Product(i32, [u8; 2]);

impl Product {
    pub fn of(number: i32) -> Self {
        Self(number, [0; 2])
    }

    pub fn constant(self) -> Option<i32> {
        (self.1 == [0; 2]).then_some(self.0)
    }
}

pub const LESS: u8 = 0b001;
pub const EQUAL: u8 = 0b010;
pub const GREATER: u8 = 0b100;

impl Sieve {
    pub fn new(rules: &[Rule], program: &Program) -> Self {
        let mut builder =
            Builder::new(Self { starts: smallvec![[END; 2]; rules.len()], ..Self::default() }, program);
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
}

pub struct Builder<'p> {
    pub sieve: Sieve,
    pub program: &'p Program,
    /// Each test since this was set has become a probe.
    pub exact: bool,
    most_words: usize,
}

impl<'p> Builder<'p> {
    pub fn new(sieve: Sieve, program: &'p Program) -> Self {
        Self { most_words: sieve.words.len() + WORDS, sieve, program, exact: true }
    }

    /// Each method gives the start of a chain that ends at `yes` if its test may hold, and else at `no`.
    pub fn rule(&mut self, rule: &Rule, fires: u16, no: u16) -> u16 {
        let first = self.sieve.probes.len();
        self.exact = true;
        let needed = rule.rewrites.iter().fold(no, |no, rewrite| self.needed(rewrite, fires, no));
        let start =
            self.condition(rule.when, true, if rule.rewrites.is_empty() { fires } else { needed }, no);
        let mark = |at: u16| if at == fires && self.exact { at | EXACT } else { at };
        self.sieve.probes[first..].iter_mut().for_each(|probe| probe.next[1] = mark(probe.next[1]));
        mark(start)
    }

    pub fn needed(&mut self, rewrite: &Rewrite, yes: u16, no: u16) -> u16 {
        let (gauge, holds) = match rewrite.fact {
            _ if !rewrite.is_default() => return yes,
            Fact::GpuTypes => (Some(Gauge::UntypedGpus as u8), GREATER),
            Fact::Gpus(_) | Fact::GpusPerNode(_) => (Some(Gauge::Gpus as u8), EQUAL),
            _ => (given(rewrite.fields), EQUAL),
        };
        gauge.map_or(yes, |gauge| self.probe(Some([Product(1, [gauge, 0]), Product::of(0)]), holds, yes, no))
    }

    /// Tests whether the condition is `wanted`.
    pub fn condition(&mut self, id: Id, wanted: bool, yes: u16, no: u16) -> u16 {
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
            Node::SameText(a, b) => (self.name(a).zip(self.name(b)), EQUAL),
            Node::Call(Function::InList, operands) => {
                let &[item, list] = &self.program.operands[operands.range()] else {
                    return self.probe(None, 0, yes, no);
                };
                match (self.node(list), self.name(item)) {
                    (Node::Constant(list), Some(item)) => return self.among(item, list, wanted, yes, no),
                    (Node::Fact(View::Job, Fact::GpuTypes), item) => {
                        (item.zip(Some(single(Gauge::OnlyModel))), EQUAL)
                    }
                    (Node::Fact(View::Job, Fact::Partitions), item) => {
                        (item.zip(Some(single(Gauge::OnlyPartition))), EQUAL)
                    }
                    _ => (None, 0),
                }
            }
            _ => (self.product(id).zip(Some(Product::of(0))), GREATER),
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
            true => self.probe(Some([item, word]), EQUAL, yes, rest),
            false => self.probe(Some([item, word]), LESS | GREATER, rest, no),
        })
    }

    fn has_room(&self) -> bool {
        self.sieve.probes.len() < usize::from(RULE) - 1
    }

    pub fn probe(&mut self, sides: Option<[Product; 2]>, holds: u8, yes: u16, no: u16) -> u16 {
        let Some([Product(left, [a, b]), Product(right, [c, d])]) = sides.filter(|_| self.has_room()) else {
            self.exact = false;
            return yes;
        };
        self.sieve.probes.push(Probe {
            scales: [left, right],
            gauges: [a, b, c, d],
            holds,
            stores: [SPARE; 2],
            next: [no, yes],
        });
        self.sieve.probes.len() as u16 - 1
    }

    pub fn node(&self, id: Id) -> Node {
        self.program.nodes[id as usize]
    }

    /// A number or a truth, as a product.
    fn product(&self, id: Id) -> Option<Product> {
        Some(match self.node(id) {
            Node::Int(number) => Product::of(number.try_into().ok()?),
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
    pub fn name(&mut self, id: Id) -> Option<Product> {
        match self.node(id) {
            Node::Text(run) => self.word(&self.program.texts[run.range()]),
            Node::Fact(View::Job, Fact::Partition) => Some(single(Gauge::OnlyPartition)),
            Node::Fact(View::Job, Fact::FirstGpuType) => Some(single(Gauge::FirstModel)),
            _ => None,
        }
    }

    pub fn word(&mut self, word: &str) -> Option<Product> {
        let words = &mut self.sieve.words;
        let at = words.iter().position(|known| known == word).unwrap_or(words.len());
        if at == words.len() && at < self.most_words {
            words.push(word.into());
        }
        (at < self.most_words).then_some(Product::of(at as i32))
    }
}

pub(super) fn single(gauge: Gauge) -> Product {
    Product(1, [gauge as u8, 0])
}

pub fn given(fields: Fields) -> Option<u8> {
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
