//! The prolog and the epilog of a job.

use std::env;

use super::grant::{self, Holding};
use super::survey::detect_hardware;
use super::{Role, Settings, State, notify, state};
use crate::devices::{Gpu, Inventory, Report, Verdict};
use crate::record::grant::{Event, Grant, Phase};
use crate::slurm::log;
use crate::slurm::spank::{Job, actions};

/// Whether the prolog succeeds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PrologResult {
    Run,
    Stop,
}

pub fn prolog(job: Job, arguments: &[String]) -> PrologResult {
    Role::of_job(arguments).and_then(|role| role.prolog(job)).unwrap_or(PrologResult::Run)
}

pub fn epilog(job: Job, arguments: &[String]) {
    Role::of_job(arguments).and_then(|role| role.epilog(job));
}

impl Role {
    /// slurmd has already logged any bad argument.
    fn of_job(arguments: &[String]) -> Option<Self> {
        Some(Self::new(&env::var("SLURMD_NODENAME").ok()?, Settings::parse(arguments).0))
    }

    /// `None` for a job without GPUs.
    fn prolog(&self, job: Job) -> Option<PrologResult> {
        let numbers = grant::numbers();
        let mut state = match State::load(&self.site) {
            Some(state) if state.has_unnamed_gpus || !numbers.is_empty() => state,
            None if !numbers.is_empty() => State::survey(&self.site, None),
            _ => return None,
        };
        let holding = Holding::find(job, &self.site.node, &numbers, &state)?;
        let mut report = state.inventory.judge();
        if holding.judge(job, &report).verdict == Verdict::Missing && has_recovered(&mut state, &report) {
            report = state.inventory.judge();
        }
        let mut grant = holding.judge(job, &report);
        let stop = self.settings.drain && grant.verdict == Verdict::Missing;
        if stop {
            grant.phase = Phase::Stopped;
        } else if let Err(error) = state::save_grant(&self.site, &grant) {
            log::error(format_args!("job {} will not be checked at its end: {error}", job.id));
        }
        self.conclude(state, report, Some(grant));
        Some(if stop { withdraw(job, &self.site.node) } else { PrologResult::Run })
    }

    fn epilog(&self, job: Job) -> Option<()> {
        let started = state::take_grant(&self.site, job.id)?;
        let state = State::load(&self.site)?;
        let report = state.inventory.judge();
        let ended = worsened(started, &report);
        self.conclude(state, report, ended);
        Some(())
    }

    /// Records the grant and any change in the node, and tells the controller. A node that an admin
    /// resumed is drained again only by a new fault, or by a job that is given the faulty GPU.
    fn conclude(&self, mut state: State, report: Report, grant: Option<Grant>) {
        let changed = state.reported.as_ref() != Some(&report);
        let hit = grant.as_ref().is_some_and(|grant| grant.verdict.is_fault());
        if changed {
            self.record(Event::Node(report.clone()));
        }
        grant.into_iter().for_each(|grant| self.record(Event::Grant(grant)));
        let must_tell = changed || state.untold || hit && self.settings.drain;
        let untold = must_tell && self.tell(&report, false).map_err(log::error).is_err();
        if changed || untold != state.untold {
            (state.reported, state.untold) = (Some(report), untold);
            self.save(&state);
        }
    }
}

/// A card that was absent when slurmd started may be back, which only detection can show. The
/// prolog may lack slurmd's library path, and a lesser source cannot clear a card.
fn has_recovered(state: &mut State, report: &Report) -> bool {
    let old = &state.inventory;
    if old.detection.sources.is_empty() || old.detection.fake.is_some() {
        return false;
    }
    let mut new = Inventory { detection: detect_hardware(&old.detection.root), ..old.clone() };
    new.remember(&old.slots);
    let healthy = |report: &Report| report.devices.iter().filter(|gpu| gpu.verdict == Verdict::Ok).count();
    let recovered = new.detection.sources == old.detection.sources && healthy(&new.judge()) > healthy(report);
    if recovered {
        state.inventory = new;
    }
    recovered
}

/// The grant as it is now, if one of its GPUs has gone wrong since the job started.
fn worsened(mut grant: Grant, report: &Report) -> Option<Grant> {
    let mut worse = false;
    for held in &mut grant.devices {
        // slurmd may have restarted meanwhile, and numbered the GPUs anew.
        let is_same = |gpu: &&Gpu| match (&held.uuid, held.files.is_empty()) {
            (Some(_), true) => gpu.uuid == held.uuid,
            (None, true) => gpu.index == held.index,
            (_, false) => gpu.files == held.files || held.uuid.is_some() && gpu.uuid == held.uuid,
        };
        let now = report.devices.iter().find(is_same);
        if let Some(now) = now.filter(|now| now.verdict.is_fault() && now.verdict > held.verdict) {
            (held.verdict, held.cause, worse) = (now.verdict, now.cause.clone(), true);
        }
    }
    let verdict = Verdict::worst(&grant.devices);
    worse.then(|| Grant { phase: Phase::End, detected: report.detected.clone(), verdict, ..grant })
}

/// A failed prolog is not enough: Slurm would hold a batch job, and 22.05 can let srun launch a step
/// before it gets round to cancelling. It leaves a job alone that is pending already.
fn withdraw(job: Job, node: &str) -> PrologResult {
    let id = env::var("SLURM_HET_JOB_ID").ok().and_then(|leader| leader.parse().ok()).unwrap_or(job.id);
    let why = format!("gresgate: a GPU that this job was given on {node} is missing; submit it again");
    match notify::ask(|| actions::withdraw(id, &why), false) {
        Ok(true) => log::info(format_args!("requeued job {id}")),
        Ok(false) => {
            log::info(format_args!("cancelled job {id}"));
            // After a failed prolog slurmd would try for ever to cancel it again.
            return PrologResult::Run;
        }
        Err(error) => log::info(error),
    }
    PrologResult::Stop
}
