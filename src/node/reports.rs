//! Where the command learns what GPUs a node has: this machine, the node's log, or its `extra`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use super::settings::Settings;
use super::site::Site;
use super::state::State;
use super::survey::Survey;
use crate::conf::{Conf, Entry};
use crate::devices::{Counts, Report, UNTYPED, fake};
use crate::gres::Gpus;
use crate::hostlist::HostList;
use crate::record::grant::{Event, FILE, Published, Record};
use crate::record::log::{Reader, with_rotated};
use crate::slurm::query;
use crate::slurm::spank::short_hostname;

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
}

impl Reports {
    pub fn open() -> Result<Self> {
        let survey = Survey::new(&query::slurm_conf_path()?)?;
        // Slurm passes over a bad line there, so it must not stop us.
        let settings = Settings::read(&survey.slurm_conf, &survey.conf).unwrap_or(Some(Settings::default()));
        Ok(Self { local: local_nodes(&survey.conf), settings, survey, logs: RefCell::default() })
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
        State::load(&self.site(node))
    }

    /// Detects the GPUs of a node on this machine afresh, under the files that its slurmd read.
    pub fn look(&self, node: &str) -> Result<Report> {
        let Some(state) = self.state(node) else {
            return Ok(self.survey.inventory(node, None, &[])?.judge());
        };
        let is_other = state.slurm_conf != self.survey.slurm_conf;
        let own = is_other.then(|| Survey::new(&state.slurm_conf).ok()).flatten();
        let survey = own.as_ref().unwrap_or(&self.survey);
        let report = survey.inventory(node, state.gres.as_deref(), &state.inventory.slots)?.judge();
        // A lost card can hang NVML, and our library path may not be slurmd's.
        let saved = state.inventory.judge();
        let knows_less = saved.sources.iter().any(|source| !report.sources.contains(source));
        Ok(if knows_less && saved.configured == report.configured { saved } else { report })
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
                Some(self.survey.inventory(node, None, &[])?.judge_from_afar())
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

    /// Has the logs read again.
    pub fn forget(&self) {
        self.logs.borrow_mut().clear();
    }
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
