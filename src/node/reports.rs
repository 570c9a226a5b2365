//! Where the command learns what GPUs a node has: this machine, the node's log, or its `extra`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::env;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use super::probe::Probe;
use super::settings::Settings;
use super::site::Site;
use super::state::{Origin, State};
use super::survey::Survey;
use crate::conf::{Conf, Entry};
use crate::devices::{Counts, Detection, Inventory, Report, TypeCheck, UNTYPED, fake, xid};
use crate::gres::Gpus;
use crate::hostlist::HostList;
use crate::record::grant::{Event, FILE, MAX_LOG_BYTES, Published, Record};
use crate::record::log::{Log, Reader, with_rotated};
use crate::slurm::query;
use crate::slurm::spank::{hostname, short_hostname};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Latest = HashMap<String, Report>;

pub struct Reports {
    /// Under the configuration that the command reads.
    pub survey: Survey,
    /// `None` where plugstack.conf does not load the node role.
    pub settings: Option<Settings>,
    /// The nodes whose slurmd runs on this machine.
    pub local: Vec<String>,
    /// The last node records in each log that has been read.
    logs: RefCell<HashMap<PathBuf, Latest>>,
    /// This machine's hardware, which several nodes may share.
    hardware: RefCell<Option<Detection>>,
}

impl Reports {
    pub fn open() -> Result<Self> {
        let survey = Survey::new(&query::slurm_conf_path()?)?;
        // Slurm passes over a bad line there, so it must not stop us.
        let settings = Settings::read(&survey.slurm_conf, &survey.conf).unwrap_or(Some(Settings::default()));
        Ok(Self {
            local: local_nodes(&survey.conf),
            settings,
            survey,
            logs: RefCell::default(),
            hardware: RefCell::default(),
        })
    }

    pub fn site(&self, node: &str) -> Site {
        let settings = self.settings.clone().unwrap_or_default();
        Site::new(node, &self.survey.slurm_conf, Some(&self.survey.conf), &settings)
    }

    pub fn is_local(&self, node: &str) -> bool {
        self.local.iter().any(|local| local == node)
    }

    /// What the node's slurmd saved, if that ran on this machine.
    pub fn state(&self, node: &str) -> Option<State> {
        self.site(node).load_state()
    }

    /// The node that this machine is: the one that Slurm runs a script for, or one that slurm.conf places
    /// here, or a dynamic one.
    pub fn own_node(&self) -> Option<String> {
        let is_known = |node: &String| self.is_local(node) || self.state(node).is_some();
        let named = env::var("SLURMD_NODENAME").ok().filter(is_known);
        let dynamic = || [short_hostname(), hostname()].into_iter().find(is_known);
        named.or_else(|| self.local.first().cloned()).or_else(dynamic)
    }

    /// Looks afresh at the GPUs of a node on this machine, under the files that its slurmd read, and
    /// changes nothing.
    pub fn look(&self, node: &str) -> Result<Report> {
        let saved = self.state(node);
        let detection = self.detect(saved.as_ref());
        let mut state = self.current_state(node, saved, detection)?;
        // Only the node role knows which cards jobs hold.
        let running = || self.settings.as_ref().and_then(|_| self.site(node).running_grants().ok());
        Ok(state.check(&self.settings.clone().unwrap_or_default(), running))
    }

    /// Appends a node record to the node's log.
    pub fn record(&self, node: &str, report: &Report) -> std::io::Result<()> {
        let record = Record::now(node, Event::Node(report.clone()));
        Log::new(&self.site(node).log_dir, FILE, MAX_LOG_BYTES).append(&record)
    }

    /// The hardware, seen as the slurmd that saved `state` sees it.
    pub(super) fn detect(&self, state: Option<&State>) -> Detection {
        let slurm_conf = state.map_or(&self.survey.slurm_conf, |state| &state.origin.slurm_conf);
        if let Some(fake) = fake::beside(slurm_conf) {
            return Detection::from_fake(&fake);
        }
        let probe = || state.map_or_else(Probe::of_this_process, State::probe).for_command();
        self.hardware.borrow_mut().get_or_insert_with(|| probe().detect()).clone()
    }

    /// The state that `detection` gives. It has slurmd's numbering, unless the files have changed since.
    pub(super) fn current_state(
        &self,
        node: &str,
        saved: Option<State>,
        detection: Detection,
    ) -> Result<State> {
        let Some(saved) = saved else {
            let origin = Origin { slurm_conf: self.survey.slurm_conf.clone(), ..Origin::default() };
            return State::new(node, &self.survey, origin, detection, None);
        };
        let Origin { slurm_conf, gres, detects_itself, nvml, .. } = saved.origin.clone();
        let own = (slurm_conf != self.survey.slurm_conf).then(|| Survey::new(&slurm_conf).ok()).flatten();
        let survey = own.as_ref().unwrap_or(&self.survey);
        if saved.is_of_running_slurmd() && saved.has_configuration(&survey.configured(node, gres.as_deref())?)
        {
            return Ok(saved.update(node, detection));
        }
        let origin =
            Origin { slurm_conf: survey.slurm_conf.clone(), gres, detects_itself, nvml, ..Origin::default() };
        State::new(node, survey, origin, detection, Some(saved))
    }

    /// The best that is known of `node`, whose `extra` field is given.
    pub fn find(&self, node: &str, extra: &str) -> Result<Option<Report>> {
        let is_local = self.is_local(node);
        if is_local && self.state(node).is_some() {
            return self.look(node).map(Some);
        }
        Ok(match self.told(node, extra) {
            None if is_local => Some(self.look(node)?),
            // It stands in for the hardware of every node that shares it.
            None if fake::beside(&self.survey.slurm_conf).is_some()
                && self.survey.conf.node(node)?.is_some() =>
            {
                let inventory = self.current_state(node, None, self.detect(None))?.inventory;
                Some(inventory.check_from_afar(&self.settings.clone().unwrap_or_default().types))
            }
            told => told,
        })
    }

    /// What the node role last said, in a log that can be read from here or in `extra`.
    pub fn told(&self, node: &str, extra: &str) -> Option<Report> {
        let logged = self.settings.as_ref().and_then(|_| {
            let path = self.site(node).log_dir.join(FILE);
            self.logs.borrow_mut().entry(path).or_insert_with_key(|path| latest(path)).get(node).cloned()
        });
        logged.or_else(|| Some(Published::from_extra(extra)?.report))
    }

    /// Has the logs and the hardware read again.
    pub fn forget(&self) {
        self.logs.borrow_mut().clear();
        self.hardware.take();
    }
}

/// The GPUs of a machine that is no node, or those of the fake_gpus.conf beside `slurm_conf`.
pub fn unconfigured_report(slurm_conf: Option<&Path>) -> Report {
    let hardware = || Probe::of_this_process().for_command().detect();
    let detection =
        slurm_conf.and_then(fake::beside).map_or_else(hardware, |fake| Detection::from_fake(&fake));
    let mut inventory = Inventory::unconfigured(detection);
    let _ = inventory.read_kernel_log(&xid::FATAL);
    inventory.keep_leftover_processes(|_, _| false);
    inventory.check(&TypeCheck::default())
}

fn latest(log: &Path) -> Latest {
    let mut latest = Latest::new();
    let Ok(mut reader) = Reader::new(with_rotated(log)) else { return latest };
    while let Some(record) = reader.record() {
        if let Ok(Record { node, event: Event::Node(report), .. }) = record {
            latest.insert(node, report);
        }
    }
    latest
}

/// Those that slurm.conf places on this host or on loopback.
fn local_nodes(conf: &Conf) -> Vec<String> {
    let host = short_hostname();
    let is_here = |name: &String| match name.parse::<IpAddr>() {
        Ok(address) => address.is_loopback(),
        Err(_) => name.split('.').next().is_some_and(|name| name == host || name == "localhost"),
    };
    let mut local = Vec::new();
    for entry in conf.nodes() {
        let [names, hosts, addresses] =
            ["NodeName", "NodeHostname", "NodeAddr"].map(|key| expand(&entry, key));
        let hosts = if hosts.is_empty() { &names } else { &hosts };
        let here = |list: &[String], at: usize| list.get(at).or(list.first()).is_some_and(is_here);
        let is_local = |&(at, _): &(usize, &String)| here(hosts, at) || here(&addresses, at);
        local.extend(names.iter().enumerate().filter(is_local).map(|(_, name)| name.clone()));
    }
    local
}

/// GPUs by type, in one of Slurm's GRES strings.
pub fn gres_counts(gres: &str) -> Result<Counts> {
    let Gpus { total, mut by_type } = Gpus::parse(gres)?;
    let untyped = total.saturating_sub(by_type.values().sum());
    by_type.insert(UNTYPED.into(), untyped);
    by_type.retain(|_, count| *count > 0);
    Ok(by_type)
}

pub fn expand(entry: &Entry, key: &str) -> Vec<String> {
    entry
        .get(key)
        .and_then(|list| HostList::parse(list).ok())
        .map_or_else(Vec::new, |list| list.iter().collect())
}
