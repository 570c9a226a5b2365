//! Tells the controller what a node found, as far as the plugstack line asks for it.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Role;
use crate::devices::{Gpu, Report};
use crate::os::child;
use crate::record::grant::Published;
use crate::slurm::log;
use crate::slurm::query::{self, Node, Nodes};
use crate::slurm::spank::actions;

/// How the reason of our drains begins.
pub const DRAIN_REASON: &str = "gresgate: ";

/// The longest that a node waits for the controller.
pub const MAX_CONTROLLER_WAIT: Duration = Duration::from_secs(30);

/// Makes RPCs from a child. Slurm ends a process that meets a broken slurm.conf, which in the prolog
/// would drain the node, and slurmd may shut down under a thread that is inside Slurm's code.
pub(super) fn ask<T: Serialize + DeserializeOwned>(
    rpcs: impl FnOnce() -> Result<T, String>,
    in_slurmd: bool,
) -> Result<T, String> {
    let answer = child::run(MAX_CONTROLLER_WAIT, || {
        if !in_slurmd {
            query::init();
        }
        rpcs()
    });
    answer.map_err(|failure| format!("the request to slurmctld failed: {failure}"))?
}

impl Role {
    pub(super) fn has_news(&self, report: &Report) -> bool {
        self.settings.publish || self.drains(report)
    }

    fn drains(&self, report: &Report) -> bool {
        self.settings.drain && report.verdict.is_fault()
    }

    pub(super) fn tell(&self, report: &Report, in_slurmd: bool) -> Result<(), String> {
        if self.has_news(report) {
            ask(|| self.update_node(report), in_slurmd)?.into_iter().for_each(log::info);
        }
        Ok(())
    }

    /// Returns lines for the log.
    fn update_node(&self, report: &Report) -> Result<Vec<String>, String> {
        let nodes = Nodes::load_one(&self.site.node).map_err(|error| error.to_string())?;
        let node = nodes.list.first().ok_or_else(|| format!("slurmctld has no node {}", self.site.node))?;
        let drained = if self.drains(report) { drain(node, report)? } else { None };
        let published = if self.settings.publish { publish(node, report)? } else { None };
        Ok(drained.into_iter().chain(published).collect())
    }
}

fn drain(node: &Node, report: &Report) -> Result<Option<String>, String> {
    let faulty: Vec<_> = report.devices.iter().filter(|gpu| gpu.verdict.is_fault()).cloned().collect();
    let complaints = Gpu::complaints(&faulty);
    let more = match complaints.len() {
        0 | 1 => String::new(),
        count => format!(" (and {} more)", count - 1),
    };
    let reason = format!("{DRAIN_REASON}{}{more}", complaints.first().map_or("", String::as_str));
    let reason = crate::printable(&reason);
    if node.state.is_drained() && (node.reason == reason || !node.reason.starts_with(DRAIN_REASON)) {
        return Ok(Some(format!("{} is drained already: {}", node.name, node.reason)));
    }
    actions::drain(&node.name, &reason)?;
    Ok(Some(format!("drained {}", node.name)))
}

fn publish(node: &Node, report: &Report) -> Result<Option<String>, String> {
    let never_had_gpus = report.configured.is_empty()
        && report.detected.is_empty()
        && Published::from_extra(&node.extra).is_none();
    match Published::new(report).merge_into(&node.extra) {
        _ if never_had_gpus => Ok(None),
        None => Ok(Some(format!(
            "not published: the extra field of {} holds text that is no JSON object",
            node.name
        ))),
        Some(extra) if extra == node.extra => Ok(None),
        Some(extra) => actions::set_extra(&node.name, &extra).map(|()| None),
    }
}
