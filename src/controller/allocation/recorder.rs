//! Writes `allocations.jsonl`, on the writer's thread, and counts for the status.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::case::Case;
use super::queues::{Event, Space, is_loaded};
use super::records;
use crate::controller::error_latch::ErrorLatch;
use crate::controller::shared::Controller;
use crate::os::disk;
use crate::policy::Findings;
use crate::record::allocation::{self, Breaches, Counts, Record};
use crate::record::log::Log;
use crate::slurm::log::{self, guard};

/// The most records in one write.
const BATCH: usize = 128;

pub struct Recorder {
    controller: &'static Controller,
    /// With its directory and cap.
    log: Option<((PathBuf, u64), Log)>,
    /// A start whose rules wait for facts. All later records wait behind it, so that none overtakes it.
    unsettled: Option<(Event, Space)>,
    counts: Counts,
    recording: ErrorLatch,
}

impl Recorder {
    pub fn new(controller: &'static Controller, help: &'static str) -> Self {
        let recording = ErrorLatch::new("recording allocations", help);
        Self { controller, log: None, unsettled: None, counts: Counts::default(), recording }
    }

    /// When the process is `exiting`, nothing is left to wait.
    pub fn turn(&mut self, exiting: bool) {
        let waiting =
            self.controller.allocations.events.receiver().len() + usize::from(self.unsettled.is_some());
        for _ in 0..waiting.div_ceil(BATCH) {
            let events: Vec<_> = std::iter::from_fn(|| self.next(exiting)).take(BATCH).collect();
            let (taken, mut lines) = (events.len(), Vec::new());
            let encoded = events.into_iter().filter_map(|event| {
                guard("recording an allocation", || Log::encode(&self.record(event), &mut lines).ok())?
            });
            let encoded = encoded.count();
            let written = if encoded > 0 && self.append(&lines) { encoded } else { 0 };
            self.controller.allocations.dropped.fetch_add((taken - written) as u64, Relaxed);
        }
    }

    /// `None` unless Slurm has loaded the role.
    pub fn counts(&mut self) -> Option<Counts> {
        let state = self.controller.state.load();
        self.counts.rules.retain(|breaches| state.policy.rule_names().contains(&breaches.rule));
        self.counts.dropped = self.controller.allocations.dropped.load(Relaxed);
        self.counts.write_error = self.recording.cause().map(String::from);
        is_loaded().then(|| self.counts.clone())
    }

    fn next(&mut self, exiting: bool) -> Option<Event> {
        let next = self
            .unsettled
            .take()
            .or_else(|| self.controller.allocations.events.receiver().try_recv().ok())?;
        match &next.0 {
            Event::Start(case, _)
                if !case.settle(&self.controller.state.load(), &self.controller.users) && !exiting =>
            {
                self.unsettled = Some(next);
                None
            }
            _ => Some(next.0),
        }
    }

    fn record(&mut self, event: Event) -> Record {
        let (case, took) = match event {
            Event::Start(case, took) => (case, took),
            Event::End(ending, seen) => return Record::End(records::end(ending, seen)),
        };
        let owner = self.controller.users.identity(case.starting.job.uid);
        let findings = case.findings.get().cloned().unwrap_or_else(|| case.judge(None, owner.clone()));
        self.count(&case, &findings, took);
        Record::Start(Box::new(records::start(&case, &findings, owner.as_deref())))
    }

    fn count(&mut self, case: &Case, findings: &Findings, took: Duration) {
        let counts = &mut self.counts;
        counts.hook_ns = counts.hook_ns.saturating_add(took.as_nanos().try_into().unwrap_or(u64::MAX));
        let (enforced, is_held) =
            (findings.breaches.iter().find(|breach| !breach.audit), case.cause(findings).is_some());
        *match enforced {
            Some(_) if is_held => &mut counts.held,
            Some(_) => &mut counts.breached,
            None if findings.unjudged.is_empty() => &mut counts.lawful,
            None => &mut counts.unjudged,
        } += 1;
        for breach in &findings.breaches {
            match counts
                .rules
                .iter_mut()
                .find(|known| (&known.rule, known.audit) == (&breach.rule, breach.audit))
            {
                Some(known) => known.count += 1,
                None => {
                    counts.rules.push(Breaches { rule: breach.rule.clone(), audit: breach.audit, count: 1 })
                }
            }
        }
        if let Some(breach) = enforced {
            let (job, effect) =
                (case.starting.job_id, if is_held { "is stopped for" } else { "runs despite" });
            log::info(format_args!("job {job} {effect} rule {}: {}", breach.rule, breach.message));
        }
    }

    fn append(&mut self, lines: &[u8]) -> bool {
        let state = self.controller.state.load_full();
        let place = (state.records_directory(), state.policy.settings.records.max_mb << 20);
        self.log.take_if(|(last, _)| *last != place);
        let (_, log) =
            self.log.get_or_insert_with(|| (place.clone(), Log::new(&place.0, allocation::FILE, place.1)));
        self.recording.note(disk::apart(|| log.append_lines(|_| lines)))
    }
}
