//! Turns a policy into a [`Shortcut`].

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use smallvec::SmallVec;

use super::build::{Builder, EQUAL, GREATER, LESS, Product, given, single};
use super::shortcut::{ACCOUNT, COMMENT, MEMORY_PER_GPU, QOS, Shortcut};
use super::{END, Gauge, Probe, RULE, SPARE, Sieve, UNKNOWN};
use crate::cluster::{Cluster, Text};
use crate::policy::Policy;
use crate::policy::eval::{Id, Node};
use crate::policy::facts::Fact;
use crate::policy::rewrite::{Action, Rewrite};
use crate::policy::rule::{On, Rule};

/// The end of the chain for a job that is left to `decide`.
const LEAVE: u16 = RULE;

/// The most partitions and models that a shortcut knows. Each job's are looked up among them.
const NAMES: usize = 512;

impl Shortcut {
    /// `None` if it would settle no job.
    pub fn new(policy: &Policy, cluster: &Cluster) -> Option<Self> {
        let open = cluster.partitions.iter().filter(|partition| partition.diverted_to.is_none());
        let partitions: BTreeSet<_> = open.map(|partition| &partition.name).take(NAMES).collect();
        let named = cluster.shapes.iter().flat_map(|shape| &shape.gpus).flat_map(|gpus| &gpus.model);
        let models: BTreeSet<_> = named.filter(|model| is_plain(model)).collect();
        let words = (partitions.difference(&models).chain(partitions.intersection(&models)))
            .chain(models.difference(&partitions).take(NAMES));
        let sieve = Sieve { words: words.map(|&word| word.clone()).collect(), ..Sieve::default() };
        let default = cluster.default_partition().filter(|default| partitions.contains(&default.name));
        let default = default.and_then(|default| sieve.words.iter().position(|word| *word == default.name));

        let mut lowering = Lowering {
            partitions: 0..partitions.len() as u16,
            models: partitions.difference(&models).count() as u16..sieve.words.len() as u16,
            builder: Builder::new(sieve, &policy.program),
        };
        // A rule in audit mode leaves the job alone, and is judged when the record is written.
        let acting = policy.rules.iter().filter(|rule| !rule.audit && rule.on != Some(On::Update));
        let start = acting.rev().fold(END, |next, rule| lowering.rule(rule, next));
        let Lowering { builder: Builder { sieve, .. }, partitions, models } = lowering;
        let mut probes = SmallVec::new();
        let starts = [0, 1].map(|gpus| copy_chain(&sieve.probes, start, gpus, &mut probes));
        (probes.len() < usize::from(RULE) && starts.iter().any(|&start| start == END || start < RULE)).then(
            || Self {
                starts,
                partitions,
                models,
                default_partition: default.map_or(UNKNOWN, |at| at as i64),
                words: sieve.words.into_iter().collect(),
                probes,
            },
        )
    }
}

/// Adds to `copy` the chain for a job without GPUs or with some, and gives its start. Most rules ask
/// which it is, and those probes go.
fn copy_chain(probes: &[Probe], start: u16, gpus: i64, copy: &mut SmallVec<[Probe; 64]>) -> u16 {
    let asks = |probe: &Probe| {
        (probe.scales, probe.gauges, probe.stores) == ([1, 0], [Gauge::Gpus as u8, 0, 0, 0], [SPARE; 2])
    };
    let past = |mut at: u16| {
        while let Some(probe) = probes.get(usize::from(at)).filter(|probe| asks(probe)) {
            at = probe.next[usize::from(probe.holds([gpus, 0]))];
        }
        at
    };
    // A probe leads only to those that were made before it.
    let (mut reached, mut places) = (BTreeSet::from([past(start)]), BTreeMap::new());
    let first = copy.len();
    while let Some(at) = reached.pop_last() {
        if let Some(&probe) = probes.get(usize::from(at)) {
            let next = probe.next.map(past);
            places.insert(at, copy.len() as u16);
            copy.push(Probe { next, ..probe });
            reached.extend(next);
        }
    }
    let place = |at: u16| places.get(&at).copied().unwrap_or(at);
    copy[first..].iter_mut().for_each(|probe| probe.next = probe.next.map(place));
    place(past(start))
}

/// Nobody could take it for a count, a unit or a flag.
fn is_plain(model: &str) -> bool {
    model.starts_with(|first: char| first.is_ascii_alphabetic())
        && model.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        && (model.len() > 3 || model.contains(|any: char| any.is_ascii_digit()))
        && model != "no_consume"
}

struct Lowering<'p> {
    builder: Builder<'p>,
    partitions: Range<u16>,
    models: Range<u16>,
}

impl Lowering<'_> {
    /// Each method gives the start of a chain that goes on to `next`, unless it leaves the job.
    fn rule(&mut self, rule: &Rule, next: u16) -> u16 {
        let first = self.builder.sieve.probes.len();
        self.builder.exact = true;
        if let Some(start) = self.rewrites(rule, next).filter(|_| self.builder.exact) {
            return start;
        }
        self.builder.sieve.probes.truncate(first);
        self.builder.rule(rule, LEAVE, next)
    }

    fn rewrites(&mut self, rule: &Rule, next: u16) -> Option<u16> {
        // A rule works out all its values before it changes anything, and a chain goes one by one.
        let (_, later) = rule.rewrites.split_first().filter(|_| !rule.speaks)?;
        let stands_alone = |(at, rewrite): (usize, &Rewrite)| {
            rewrite.constant.is_some() && rule.rewrites[..=at].iter().all(|other| other.fact != rewrite.fact)
        };
        if !later.iter().enumerate().all(stands_alone) {
            return None;
        }
        let acts = rule.rewrites.iter().try_rfold(next, |next, rewrite| self.rewrite(rewrite, next))?;
        Some(self.builder.condition(rule.when, true, acts, next))
    }

    fn rewrite(&mut self, rewrite: &Rewrite, next: u16) -> Option<u16> {
        let acts = self.choice(rewrite, rewrite.value, next)?;
        let acts = match rewrite.fact {
            Fact::MemoryPerGpu => self.compare(single(Gauge::Gpus), GREATER, Product::of(0), acts, next),
            _ => acts,
        };
        Some(self.builder.needed(rewrite, acts, next))
    }

    fn choice(&mut self, rewrite: &Rewrite, value: Id, next: u16) -> Option<u16> {
        let Node::If(condition, yes, no) = self.builder.node(value) else {
            return self.put(rewrite, value, next);
        };
        let (yes, no) = (self.choice(rewrite, yes, next)?, self.choice(rewrite, no, next)?);
        Some(self.builder.condition(condition, true, yes, no))
    }

    fn put(&mut self, rewrite: &Rewrite, value: Id, next: u16) -> Option<u16> {
        let (gauge, new) = match (rewrite.fact, &rewrite.action) {
            (Fact::GpuTypes, Action::Default) => return self.put_model(value, next),
            (Fact::Partitions, Action::Set | Action::Default) => {
                (Gauge::OnlyPartition as u8, self.builder.name(value)?)
            }
            (Fact::TimeLimit, _) => (Gauge::TimeLimit as u8, self.amount(value)?),
            (Fact::MemoryPerGpu, Action::Default) => (MEMORY_PER_GPU, self.amount(value)?),
            (Fact::Account, Action::Default) => (ACCOUNT, self.text(value, str::to_ascii_lowercase)?),
            (Fact::Qos, Action::Default) => (QOS, self.text(value, str::to_ascii_lowercase)?),
            (Fact::Comment, Action::Set | Action::Default) => (COMMENT, self.text(value, str::to_owned)?),
            _ => return None,
        };
        let stores = self.store([(given(rewrite.fields)?, Product::of(1)), (gauge, new)], next);
        Some(match rewrite.action {
            Action::AtMost => self.compare(single(Gauge::TimeLimit), GREATER, new, stores, next),
            Action::AtLeast => self.compare(single(Gauge::TimeLimit), LESS, new, stores, next),
            _ if rewrite.fact == Fact::Partitions => self.within(new, self.partitions.clone(), stores),
            _ => stores,
        })
    }

    fn put_model(&mut self, value: Id, next: u16) -> Option<u16> {
        let model = self.builder.name(value)?;
        let counts = [(Gauge::UntypedGpus as u8, Product::of(0)), (Gauge::Models as u8, Product::of(1))];
        let counts = self.store(counts, next);
        let names = self.store([(Gauge::OnlyModel as u8, model), (Gauge::FirstModel as u8, model)], counts);
        Some(self.within(model, self.models.clone(), names))
    }

    fn amount(&self, value: Id) -> Option<Product> {
        let Node::Int(amount @ 1..) = self.builder.node(value) else { return None };
        amount.try_into().ok().map(Product::of)
    }

    fn text(&mut self, value: Id, spell: fn(&str) -> String) -> Option<Product> {
        let Node::Text(run) = self.builder.node(value) else { return None };
        let text = Text::from(spell(&self.builder.program.texts[run.range()]));
        self.builder.word(Some(&text).filter(|text| !text.is_empty() && !text.contains('\0'))?)
    }

    /// Leaves the job unless `word` is one of `words`.
    fn within(&mut self, word: Product, words: Range<u16>, next: u16) -> u16 {
        if let Some(at) = word.constant() {
            return if words.contains(&(at as u16)) { next } else { LEAVE };
        }
        let below = self.compare(word, LESS, Product::of(words.end.into()), next, LEAVE);
        match words.start {
            0 => below,
            start => self.compare(word, EQUAL | GREATER, Product::of(start.into()), below, LEAVE),
        }
    }

    fn compare(&mut self, left: Product, holds: u8, right: Product, yes: u16, no: u16) -> u16 {
        self.builder.probe(Some([left, right]), holds, yes, no)
    }

    fn store(&mut self, values: [(u8, Product); 2], next: u16) -> u16 {
        let first = self.builder.sieve.probes.len();
        let at = self.compare(values[0].1, 0, values[1].1, next, next);
        if let Some(probe) = self.builder.sieve.probes.get_mut(first) {
            probe.stores = values.map(|(gauge, _)| gauge);
        }
        at
    }
}
