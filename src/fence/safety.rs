//! The ways in which a reconfigure can kill a job.
//!
//! slurmctld kills the GPU jobs of a node whose GPUs have changed. A slurmd that lacks a file of
//! gres.conf does not start again, and all of its node's jobs end once Slurm marks the node down.
//! A partition that was made with scontrol is dropped, and its jobs with it.

use std::collections::HashSet;
use std::path::Path;

use super::config::Config;
use super::error::Result;
use super::service::is_out_of_service;
use super::verify::{agree, last_report};
use crate::devices::{is_share, spell};
use crate::hostlist::HostList;
use crate::node::{Reports, gres_counts};
use crate::slurm::query::{self, Jobs, Node, Nodes, Partitions};

/// The controller's nodes, and where jobs run.
pub struct Cluster {
    pub nodes: Vec<Node>,
    with_jobs: HashSet<String>,
    with_gpu_jobs: HashSet<String>,
    partitions_with_jobs: HashSet<String>,
}

impl Cluster {
    /// The nodes come last, since theirs is the state that must be fresh.
    pub fn load() -> Result<Self> {
        let (mut with_jobs, mut with_gpu_jobs) = (HashSet::new(), HashSet::new());
        let jobs = Jobs::load_with_grants()?;
        // A job that may run in several partitions outlives one of them.
        let partitions = jobs.iter().filter(|job| job.is_queued()).map(|job| job.partition().into_owned());
        let partitions_with_jobs = partitions.filter(|name| !name.contains(',')).collect();
        for job in jobs.iter().filter(|job| job.has_started()) {
            let nodes = HostList::parse(&job.nodes())?;
            with_jobs.extend(nodes.iter());
            if job.grants().any(|grant| holds_gpus(&grant)) {
                with_gpu_jobs.extend(nodes.iter());
            }
        }
        Ok(Self { nodes: Nodes::load()?.list, with_jobs, with_gpu_jobs, partitions_with_jobs })
    }

    /// A node's own count is not enough: it can read 0 after a registration that Slurm refused.
    pub fn has_gpu_jobs(&self, node: &Node) -> bool {
        holds_gpus(&node.gres_used) || self.with_gpu_jobs.contains(node.name.as_str())
    }

    pub fn is_busy(&self, name: &str) -> bool {
        self.nodes.iter().find(|node| node.name == name).is_none_or(|node| self.has_gpu_jobs(node))
    }

    /// Fails unless a reconfigure that changes the GPUs of `changing` would leave every job alone.
    pub fn check(&self, reports: &Reports, files: &Config, changing: &[&str]) -> Result<()> {
        self.check_drained(changing)?;
        self.check_others(reports, files, changing)
    }

    pub fn check_drained(&self, changing: &[&str]) -> Result<()> {
        for node in self.nodes.iter().filter(|node| changing.contains(&node.name.as_str())) {
            if !is_out_of_service(node) {
                return Err(format!("someone resumed {} meanwhile", node.name).into());
            }
            if self.has_gpu_jobs(node) {
                return Err(format!("a GPU job has started on {} meanwhile", node.name).into());
            }
        }
        Ok(())
    }

    /// A reconfigure reaches every node, and applies every edit that is in the files.
    pub fn check_others(&self, reports: &Reports, files: &Config, changing: &[&str]) -> Result<()> {
        let is_dropped = |name: &&String| files.conf.partitions().all(|entry| entry.name != *name);
        if let Some(name) =
            self.partitions_with_jobs.iter().find(is_dropped).filter(|_| !keeps(files, "KeepPartInfo"))
        {
            return Err(format!(
                "the partition {name} has jobs, and a reconfigure would drop it: it is not in the files"
            )
            .into());
        }
        for node in self.nodes.iter().filter(|node| self.with_jobs.contains(node.name.as_str())) {
            let name = node.name.as_str();
            if files.conf.node(name)?.is_none() {
                if node.state.is_dynamic() {
                    continue;
                }
                return Err(format!("{name} runs jobs, and the files no longer define it").into());
            }
            if let Some(file) = absent_file(reports, files, node)? {
                return Err(format!(
                    "{name} runs jobs and has lost {file}, so its slurmd would not survive a reconfigure"
                )
                .into());
            }
            if changing.contains(&name) || !self.has_gpu_jobs(node) {
                continue;
            }
            // Of a node that it refuses, the controller shows the GPUs that the node reported.
            let running = match node.state.is_invalid() {
                true => last_report(reports, node).map(|report| report.configured),
                false => Some(gres_counts(&node.gres)?),
            };
            let written = files.configured(name)?.counts();
            if let Some(running) = running.filter(|running| !agree(&written, running)) {
                let (running, written) = (spell(&running), spell(&written));
                return Err(format!(
                    "a reconfigure would kill the GPU jobs on {name}: it has {running}, and the files say {written}"
                )
                .into());
            }
        }
        Ok(())
    }
}

/// Nobody watches the reconfigure of `--auto`, so it must not bring in an edit that someone has half made.
pub fn check_no_unread_edit() -> Result<()> {
    match query::connect()?.hash == query::Config::load()?.hash {
        true => Ok(()),
        false => Err("slurm.conf has changes that slurmctld has not read; run `scontrol reconfigure`".into()),
    }
}

/// Nor must it open a partition that someone has closed with scontrol.
pub fn check_no_closed_partition(files: &Config) -> Result<()> {
    if keeps(files, "KeepPartInfo") || keeps(files, "KeepPartState") {
        return Ok(());
    }
    let is_up_in_files = |name: &str| {
        let mut entries = files.conf.partitions().filter(|entry| entry.name == name);
        entries.any(|entry| entry.get("State").is_none_or(|state| state.eq_ignore_ascii_case("UP")))
    };
    match Partitions::load()?
        .list
        .iter()
        .find(|partition| !partition.is_up && is_up_in_files(&partition.name))
    {
        Some(closed) => Err(format!(
            "a reconfigure would put the partition {} up again; ReconfigFlags=KeepPartState prevents that",
            closed.name
        )
        .into()),
        None => Ok(()),
    }
}

fn keeps(files: &Config, flag: &str) -> bool {
    files
        .conf
        .get("ReconfigFlags")
        .is_some_and(|flags| flags.split(',').any(|set| set.eq_ignore_ascii_case(flag)))
}

/// What cannot be read counts as a GPU.
pub fn holds_gpus(gres: &str) -> bool {
    crate::gres::items(gres)
        .any(|item| item.ok().is_none_or(|item| item.count > 0 && (item.is_gpu() || is_share(item.name))))
}

/// A device file that `files` name for the node, and that the node does not have.
fn absent_file(reports: &Reports, files: &Config, node: &Node) -> Result<Option<String>> {
    let named = files.device_files(&node.name)?;
    if named.is_empty() || reports.is_local(&node.name) {
        return Ok(named.into_iter().find(|file| !Path::new(file).exists()));
    }
    let gpus = last_report(reports, node).into_iter().flat_map(|report| report.devices);
    Ok(gpus
        .filter(|gpu| gpu.file_absent)
        .find(|gpu| gpu.files.iter().all(|file| named.contains(file)))
        .map(|gpu| gpu.files.join(",")))
}
