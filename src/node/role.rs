//! What follows every look at the GPUs: the node saves what it found, records it and tells the controller.

use std::fmt::Display;
use std::io;
use std::time::Duration;

use super::notify::{self, Host, News};
use super::settings::Settings;
use super::site::Site;
use super::state::State;
use crate::conf::Conf;
use crate::devices::{Gpu, Report, Verdict};
use crate::os::thread;
use crate::record::grant::{Event, FILE, MAX_LOG_BYTES, Record};
use crate::record::log::Log;
use crate::slurm::log;
use crate::slurm::query::find_slurm_conf;

/// The longest that slurmd or a job waits for the disk of `log_dir`.
pub const MAX_DISK_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Role {
    pub site: Site,
    pub settings: Settings,
    pub host: Host,
}

/// The node after a look.
pub struct Outcome {
    pub report: Report,
    /// It has a fault that drains a node, and that it did not have before.
    pub has_new_fault: bool,
    /// The controller has yet to hear of this report.
    pub is_untold: bool,
}

impl Role {
    /// For slurmd and the prolog. slurmd sets SLURM_CONF for both, also on a configless node.
    pub fn new(node: &str, settings: Settings, host: Host) -> Self {
        let path = find_slurm_conf();
        Self { site: Site::new(node, &path, Conf::read(&path).ok().as_ref(), &settings), settings, host }
    }

    /// Checks and saves the state that `change` makes of the saved one, and records the report if it is
    /// new. `change` must be quick, since every other job waits for it.
    pub fn update(&self, always_record: bool, change: impl FnOnce(Option<State>) -> State) -> Outcome {
        let lock = self.site.lock_state();
        let saved = self.site.load_state();
        let mut state = change(saved.clone());
        let report = state.check(&self.settings, || self.site.running_grants().ok());
        let before = state.reported.replace(report.clone()).filter(|_| !always_record);
        let is_new = |gpu: &Gpu| {
            let old = before.as_ref().zip(gpu.index).and_then(|(before, index)| before.devices.get(index));
            self.settings.drains(gpu.verdict) && old.is_none_or(|old| old.verdict != gpu.verdict)
        };
        let was_untold = saved.as_ref().is_some_and(|saved| saved.untold) && !always_record;
        let has_new_fault = report.devices.iter().any(is_new) || was_untold && self.drains(&report);
        let has_changed = before.as_ref() != Some(&report);
        state.untold = (has_changed || was_untold) && (self.settings.publish || self.drains(&report));
        if saved.as_ref() != Some(&state) {
            self.save(&state);
        }
        drop(lock);
        if has_changed {
            self.record(Event::Node(report.clone()));
        }
        Outcome { report, has_new_fault, is_untold: state.untold }
    }

    pub fn drains(&self, report: &Report) -> bool {
        report.devices.iter().any(|gpu| self.settings.drains(gpu.verdict))
    }

    /// Publishes the report and, if `may_drain`, drains the node, as far as the settings ask for either.
    /// What fails is left for the next look to tell.
    pub fn tell(&self, report: &Report, may_drain: bool) -> Result<(), String> {
        if !self.settings.publish && !self.drains(report) {
            return Ok(());
        }
        let news = News { node: &self.site.node, report, settings: &self.settings, may_drain };
        let lines = notify::ask(self.host, || news.send());
        let _lock = self.site.lock_state();
        let state = self.site.load_state().filter(|state| state.untold != lines.is_err());
        if let Some(mut state) = state.filter(|state| state.reported.as_ref() == Some(report)) {
            state.untold = lines.is_err();
            self.save(&state);
        }
        lines?.iter().for_each(|line| self.info(line));
        Ok(())
    }

    /// Writes to slurmd's log and to `grants.jsonl`, without waiting long for a disk.
    pub fn record(&self, event: Event) {
        let record = Record::now(&self.site.node, event);
        match (self.host, record.verdict()) {
            (Host::Command(_), _) => {}
            (_, Verdict::Ok) => log::info(&record),
            _ => log::error(&record),
        }
        let mut file = Log::new(&self.site.log_dir, FILE, MAX_LOG_BYTES);
        let slow = || Err(io::Error::other(format!("{} does not answer", self.site.log_dir.display())));
        if let Err(error) = thread::within(MAX_DISK_WAIT, move || file.append(&record)).unwrap_or_else(slow) {
            self.error(format_args!("this record is not in {FILE}: {error}"));
        }
    }

    pub fn error(&self, message: impl Display) {
        match self.host {
            Host::Command(print) => print(&message),
            Host::Slurmd | Host::Job => log::error(message),
        }
    }

    fn info(&self, message: impl Display) {
        match self.host {
            Host::Command(print) => print(&message),
            Host::Slurmd | Host::Job => log::info(message),
        }
    }

    fn save(&self, state: &State) {
        if let Err(error) = self.site.save_state(state) {
            self.error(format_args!("cannot save the inventory, so each job repeats detection: {error}"));
        }
    }
}
