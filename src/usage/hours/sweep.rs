//! Follows the starts and ends in their order, and enters each run once it is over.

use std::collections::{HashMap, HashSet};
use std::iter::Peekable;
use std::rc::Rc;

use compact_str::ToCompactString;
use smallvec::SmallVec;

use super::event::{Event, Kind};
use super::ledger::{By, Ledger, Row};
use super::nodes::{Cards, Node, Owners, Tenant};
use super::timeline::Series;
use crate::cluster::{Text, TimeLimit};
use crate::hostlist::HostList;
use crate::record::capacity::Capacity;
use crate::record::log::{ReadError, Reader};

/// What stands for the owner and the nodes of a run whose start is not in the logs.
const UNKNOWN: &str = "(unknown)";

/// With more runs open than this, those that are past their time limit are taken to have ended.
const MOST_OPEN: usize = 100_000;

/// The seconds that a job may take to end once its time is up.
const GRACE: i64 = 600;

pub struct Usage {
    /// Empty if it is not on record.
    pub cluster: Text,
    pub ledger: Ledger,
    /// The time of the first record.
    pub first: Option<i64>,
    /// The time of the first record of capacity.
    pub first_capacity: Option<i64>,
    /// Some GPU node does not publish its inventory.
    pub has_silent_nodes: bool,
    /// Runs with shards or MPS on a node whose capacity is not known. Their hours are missing.
    pub uncounted: u64,
}

struct Run {
    start: i64,
    restarts: u32,
    /// When its time is up.
    limit: i64,
    owners: Owners,
    nodes: SmallVec<[u32; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Ended,
    Running,
    EndLost,
}

pub struct Sweep<C: Iterator<Item = Capacity>> {
    usage: Usage,
    /// Without `--since`, the period starts with the first record.
    since: Option<i64>,
    capacities: Peekable<C>,
    nodes: Vec<Node>,
    open: HashMap<u32, Run>,
    most_open: usize,
    /// The latest jobs that were closed for want of an end, which may yet come.
    given_up: HashSet<u32>,
}

impl<C: Iterator<Item = Capacity>> Sweep<C> {
    pub fn new(since: Option<i64>, until: i64, capacities: C) -> Self {
        let mut capacities = capacities.peekable();
        let first_capacity = capacities.peek().map(|first| first.time.as_second());
        let ledger = Ledger::new(since.or(first_capacity).unwrap_or(until - 1).min(until - 1), until);
        let usage = Usage {
            cluster: Text::default(),
            ledger,
            first: None,
            first_capacity,
            has_silent_nodes: false,
            uncounted: 0,
        };
        Self {
            usage,
            since,
            capacities,
            nodes: vec![],
            open: HashMap::new(),
            most_open: MOST_OPEN,
            given_up: HashSet::new(),
        }
    }

    /// Takes the next line. `None` after the last.
    pub fn read(&mut self, reader: &mut Reader) -> Option<Result<(), ReadError>> {
        reader.record().map(|event| event.map(|event| self.take(event)))
    }

    fn take(&mut self, event: Event) {
        let time = event.time.as_second();
        if self.usage.first.is_none() {
            // Before the first record, nothing is known of the use.
            let (first, until) =
                (event.started.map_or(time, |started| started.as_second()), self.usage.ledger.period.end);
            self.usage.ledger = Ledger::new(self.since.unwrap_or(first).max(first).min(until - 1), until);
            self.usage.first = Some(time);
        }
        self.equip_until(time);
        match event.event {
            Kind::Start => self.start(&event),
            Kind::End => self.end(&event),
        }
    }

    /// `is_running` says whether Slurm still runs a job, if Slurm could be asked.
    pub fn finish(mut self, now: i64, is_running: impl Fn(u32) -> Option<bool>) -> Usage {
        let mut open = Vec::from_iter(self.open.iter().map(|(&job_id, run)| {
            let runs = is_running(job_id).unwrap_or(now <= run.limit.saturating_add(GRACE));
            if runs { (now, job_id, Fate::Running) } else { (run.limit.min(now), job_id, Fate::EndLost) }
        }));
        open.sort_by_key(|&(end, job_id, _)| (end, job_id));
        for (end, job_id, fate) in open {
            self.equip_until(end);
            self.close(job_id, end, fate, None);
        }
        self.equip_until(now);
        self.equip(&Capacity::default(), now);
        self.usage
    }

    fn equip_until(&mut self, time: i64) {
        while let Some(capacity) = self.capacities.next_if(|next| next.time.as_second() <= time) {
            self.usage.has_silent_nodes = capacity.nodes.iter().any(|alike| !alike.each.publishes);
            self.usage.cluster.clone_from(&capacity.cluster);
            self.equip(&capacity, capacity.time.as_second());
        }
    }

    fn equip(&mut self, capacity: &Capacity, time: i64) {
        let mut new = HashMap::new();
        for alike in &capacity.nodes {
            let each = Rc::new(alike.each.clone());
            for name in HostList::parse(&alike.names).iter().flat_map(HostList::iter) {
                new.insert(self.node(&name), Rc::clone(&each));
            }
        }
        for (node, place) in self.nodes.iter_mut().zip(0..) {
            node.equip(place, time, new.remove(&place).unwrap_or_default(), &mut self.usage.ledger);
        }
    }

    fn node(&mut self, name: &str) -> u32 {
        let place = self.usage.ledger.books[By::Node as usize].place(name);
        self.nodes.resize_with(self.nodes.len().max(place as usize + 1), Node::default);
        place
    }

    fn owners(&mut self, names: [&str; 4]) -> Owners {
        let books = &mut self.usage.ledger.books;
        [By::User, By::Account, By::Group, By::Partition]
            .map(|by| (by, books[by as usize].place(names[by as usize])))
    }

    fn start(&mut self, event: &Event) {
        let (start, job_id) = (event.time.as_second(), event.job_id);
        match self.open.get(&job_id) {
            // A controller that restarted has written the start again.
            Some(run) if (run.start, run.restarts) == (start, event.restarts) && !event.held => return,
            Some(run) => self.close(job_id, run.limit.min(start), Fate::EndLost, None),
            None => drop(self.given_up.remove(&job_id)),
        }
        if event.held {
            self.given_up.insert(job_id);
            return;
        }
        let [user, group] = [(&event.user, event.uid), (&event.group, event.gid)]
            .map(|(name, id)| name.clone().unwrap_or_else(|| id.to_compact_string()));
        let owners =
            self.owners([&user, event.account.as_deref().unwrap_or("(none)"), &group, &event.partition]);
        let limit = match event.time_limit {
            Some(TimeLimit::Minutes(minutes)) => start + 60 * i64::from(minutes),
            _ => i64::MAX,
        };
        let nodes = self.move_in(event, owners);
        if !nodes.is_empty() {
            nodes.iter().for_each(|&place| self.evict_overdue(place, start));
            self.open.insert(job_id, Run { start, restarts: event.restarts, limit, owners, nodes });
        }
        if self.open.len() > self.most_open {
            self.given_up.clear();
            self.give_up(Vec::from_iter(self.open.keys().copied()), start);
            self.most_open = MOST_OPEN.max(2 * self.open.len());
        }
    }

    /// The nodes of the job on which it has GPUs, or can strand some.
    fn move_in(&mut self, event: &Event, owners: Owners) -> SmallVec<[u32; 2]> {
        let (mut places, mut is_counted) = (SmallVec::new(), true);
        for held in &event.nodes {
            let has_gpus = !(held.gpus.is_empty() && held.shards.is_empty() && held.mps.is_empty());
            for name in HostList::parse(&held.names).iter().flat_map(HostList::iter) {
                let known = self.usage.ledger.books[By::Node as usize].find(&name);
                let Some(place) = known.or_else(|| has_gpus.then(|| self.node(&name))) else { continue };
                let (node, ledger) = (&mut self.nodes[place as usize], &mut self.usage.ledger);
                node.advance(place, event.time.as_second(), ledger);
                let cards = node.cards(held, ledger);
                is_counted &= cards.is_some();
                let cards = cards.unwrap_or_default();
                node.tenants.push(Tenant {
                    job_id: event.job_id,
                    owners,
                    cards,
                    cpus: held.cpus,
                    memory: held.memory,
                });
                places.push(place);
            }
        }
        self.usage.uncounted += u64::from(!is_counted);
        places
    }

    fn evict_overdue(&mut self, place: u32, now: i64) {
        let node = &self.nodes[place as usize];
        if node.is_overbooked() {
            self.give_up(node.tenants.iter().map(|tenant| tenant.job_id).collect(), now);
        }
    }

    /// Closes those of `jobs` whose time is up.
    fn give_up(&mut self, jobs: Vec<u32>, now: i64) {
        for job_id in jobs {
            if let Some(limit) =
                self.open.get(&job_id).map(|run| run.limit).filter(|&limit| limit < now - GRACE)
            {
                self.close(job_id, limit, Fate::EndLost, None);
                self.given_up.insert(job_id);
            }
        }
    }

    fn end(&mut self, event: &Event) {
        let (end, job_id) = (event.time.as_second(), event.job_id);
        let started = event.started.map(|started| started.as_second());
        if self.open.contains_key(&job_id) {
            self.close(job_id, end, Fate::Ended, Some(event));
        } else if !self.given_up.remove(&job_id)
            && !event.granted.is_empty()
            && let Some(start) = started
        {
            // Its start is in a file that has gone.
            let (owners, place) = (self.owners([UNKNOWN; 4]), self.node(UNKNOWN));
            let ledger = &mut self.usage.ledger;
            let cards =
                event.granted.iter().map(|(name, &count)| (ledger.gpu_type(name), count as f64)).collect();
            self.nodes[place as usize].tenants.push(Tenant { job_id, owners, cards, cpus: 0, memory: 0 });
            self.open.insert(
                job_id,
                Run { start, restarts: 0, limit: end, owners, nodes: smallvec::smallvec![place] },
            );
            self.close(job_id, end, Fate::Ended, Some(event));
        }
    }

    fn close(&mut self, job_id: u32, end: i64, fate: Fate, event: Option<&Event>) {
        let Some(run) = self.open.remove(&job_id) else { return };
        let (ledger, length) = (&mut self.usage.ledger, (end - run.start).max(1) as f64);
        let suspended = event.and_then(|end| {
            end.suspended.map(|seconds| seconds as f64).or(end.ran.map(|ran| length - ran as f64))
        });
        let suspended = (suspended.unwrap_or(0.0) / length).clamp(0.0, 1.0);
        let resized = event.and_then(|end| end.resized.as_ref());
        let kept = resized.map(|resize| {
            (resize.time.as_second().min(end), HostList::parse(&resize.nodes).unwrap_or_default())
        });
        let crosses_edge = run.start < ledger.period.start || end > ledger.period.end;
        let is_estimate = resized.is_some() || (suspended > 0.0 && crosses_edge);
        let count = |row: &mut Row| {
            row.jobs += 1;
            row.running += u64::from(fate == Fate::Running);
            row.end_lost += u64::from(fate == Fate::EndLost);
            row.estimated += u64::from(is_estimate);
        };
        let mut counts = false;
        for place in run.nodes {
            let node = &mut self.nodes[place as usize];
            node.advance(place, end, ledger);
            let at = node.tenants.iter().position(|tenant| tenant.job_id == job_id);
            let cards: Cards = at.map(|at| node.tenants.swap_remove(at).cards).unwrap_or_default();
            let left = kept.as_ref().filter(|(_, kept)| !kept.contains(&ledger.row(By::Node, place).name));
            let span = [run.start, left.map_or(end, |(time, _)| *time)];
            let rows = || run.owners.into_iter().chain([(By::Node, place)]);
            for &(kind, gpus) in &cards {
                ledger.enter(
                    rows(),
                    (kind, Some(Series::Used)),
                    (span, gpus * (1.0 - suspended)),
                    |row, hours| row.add_use(kind, hours),
                );
                ledger.enter(rows(), (kind, None), (span, gpus * suspended), |row, hours| {
                    row.suspended_gpu_hours.0 += hours
                });
            }
            let is_inside =
                ledger.hours(span) > 0.0 || (ledger.period.start..ledger.period.end).contains(&run.start);
            if is_inside && !cards.is_empty() {
                count(ledger.row(By::Node, place));
                counts = true;
            }
        }
        if counts {
            run.owners.into_iter().for_each(|(by, place)| count(ledger.row(by, place)));
            count(&mut ledger.total);
        }
    }
}
