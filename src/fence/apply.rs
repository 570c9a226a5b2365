//! Carries a plan out on the running cluster.

use std::fs::File;
use std::io::ErrorKind;
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::Serialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::error::Result;
use super::files::Change;
use super::plan::Plan;
use crate::devices::{is_share, spell};
use crate::node::{DRAIN_REASON, Reports, gres_counts};
use crate::slurm::RELEASE;
use crate::slurm::query::{self, Node, Nodes};
use crate::slurm::release::RECONFIGURE_CHANGES_GRES;
use crate::slurm::spank::actions;

/// The longest wait for the node to register after a reconfigure.
const MAX_REGISTRATION_WAIT: Duration = Duration::from_secs(120);
/// How long a node that has registered may still look wrong, as its report can lag.
const SETTLING: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_secs(1);
const REASON: &str = "gresgate fence: changing its GPUs";

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Printed,
    /// The files are written, and a daemon has to be started or restarted.
    NeedsRestart,
    /// The change holds, and the node stays out of service for another reason.
    Drained,
    InService,
}

struct Run<'a> {
    reports: &'a Reports,
    plan: &'a Plan,
    /// The node as we found it.
    found: Node,
    /// Tells the admin of each step.
    note: fn(String),
}

pub fn apply(reports: &Reports, plan: &Plan, note: fn(String)) -> Result<Outcome> {
    query::connect()?;
    let run = Run { reports, plan, found: load(&plan.node)?, note };
    if plan.changes.is_empty() {
        return run.finish_earlier_run();
    }
    plan.changes.iter().try_for_each(Change::check)?;
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
    }
    if run.drains() {
        actions::drain(&plan.node, REASON)?;
        note(format!("drained {}", plan.node));
    }
    run.await_idle_gpus(&interrupted).and_then(|()| run.change()).inspect_err(|_| run.give_back())
}

fn load(node: &str) -> Result<Node> {
    Ok(Nodes::load_one(node)?.list.pop().ok_or_else(|| format!("slurmctld has no node {node}"))?)
}

impl Run<'_> {
    /// A node that is out of service already keeps its reason.
    fn drains(&self) -> bool {
        !self.found.state.is_drained() && !self.found.state.is_down()
    }

    /// Slurm kills the GPU jobs of a node whose GPUs change.
    fn await_idle_gpus(&self, interrupted: &AtomicBool) -> Result<()> {
        let mut told = false;
        loop {
            if interrupted.load(Ordering::Relaxed) {
                return Err("interrupted; the files are unchanged".into());
            }
            let used = load(&self.plan.node)?.gres_used;
            let items = crate::gres::items(&used).collect::<std::result::Result<Vec<_>, _>>()?;
            if !items.iter().any(|item| item.count > 0 && (item.is_gpu() || is_share(item.name))) {
                return Ok(());
            }
            if !std::mem::replace(&mut told, true) {
                (self.note)(format!(
                    "waiting for the GPU jobs on {} to end; Ctrl-C gives up",
                    self.plan.node
                ));
            }
            sleep(PAUSE * 2);
        }
    }

    /// From here on a signal is ignored, so that the files and the daemons never disagree for long.
    fn change(&self) -> Result<Outcome> {
        let conf = std::path::absolute(&self.reports.survey.slurm_conf)?;
        let directory = File::open(conf.parent().unwrap_or(&conf))?;
        // Keeps two of us apart. Where directories cannot be locked, as on NFS, the check below remains.
        let _ = directory.lock();
        self.plan.changes.iter().try_for_each(Change::check)?;
        let before = load(&self.plan.node)?;
        let slurmd_runs = listens(&before);
        for change in &self.plan.changes {
            let backup = change.write().inspect_err(|_| self.revert())?;
            (self.note)(format!("wrote {}; the old one is {}", change.path.display(), backup.display()));
        }
        if !RECONFIGURE_CHANGES_GRES {
            return Ok(self.ask_for_restart());
        }
        // A start time tells a new slurmd from the old one only to the second.
        sleep(PAUSE);
        let check = || if slurmd_runs { self.await_result(before.slurmd_start_time) } else { Ok(()) };
        if let Err(cause) = actions::reconfigure().and_then(|()| check()) {
            self.revert();
            actions::reconfigure().unwrap_or_else(self.note);
            return Err(format!("{cause}\nthe change is rolled back").into());
        }
        if slurmd_runs { self.resume() } else { Ok(self.ask_for_restart()) }
    }

    fn revert(&self) {
        self.plan
            .changes
            .iter()
            .for_each(|change| change.revert().unwrap_or_else(|error| (self.note)(error.to_string())));
    }

    fn await_result(&self, old_start: i64) -> std::result::Result<(), String> {
        let mut deadline = Instant::now() + MAX_REGISTRATION_WAIT;
        loop {
            let fault = match load(&self.plan.node) {
                Ok(node) if node.slurmd_start_time != 0 && node.slurmd_start_time != old_start => {
                    deadline = deadline.min(Instant::now() + SETTLING);
                    let Some(fault) = self.fault(&node) else { return Ok(()) };
                    fault
                }
                Ok(node) => format!("{} did not register again; see its slurmd's log", node.name),
                Err(error) => error.to_string(),
            };
            if Instant::now() > deadline {
                return Err(fault);
            }
            sleep(PAUSE / 2);
        }
    }

    /// How the controller's or the node's view differs from the plan.
    fn fault(&self, node: &Node) -> Option<String> {
        let (name, wanted) = (&node.name, &self.plan.after);
        let counted = gres_counts(&node.gres).unwrap_or_default();
        self.reports.forget();
        let saved = self.reports.settings.as_ref().and_then(|_| self.reports.state(name)?.reported);
        let told = saved.or_else(|| self.reports.told(name, &node.extra));
        match told {
            Some(told) if told.configured != *wanted => Some(format!(
                "{name} does not share these files: its slurmd is still configured with {}",
                spell(&told.configured)
            )),
            Some(told) if told.verdict.is_fault() && !self.plan.is_undo => {
                Some(format!("{name} reports: {told}"))
            }
            _ if node.state.is_invalid() => {
                Some(format!("slurmctld refuses the registration of {name}: {}", node.reason))
            }
            _ if counted != *wanted => {
                Some(format!("slurmctld counts {} on {name}, not {}", spell(&counted), spell(wanted)))
            }
            _ => None,
        }
    }

    fn ask_for_restart(&self) -> Outcome {
        let node = &self.plan.node;
        let undo = if self.plan.is_undo { " --undo" } else { "" };
        if RECONFIGURE_CHANGES_GRES {
            (self.note)(format!(
                "start slurmd on {node}, and restart slurmctld if it has not read these files"
            ));
        } else {
            (self.note)(format!(
                "Slurm {RELEASE} cannot take this change while it runs: restart slurmctld, then slurmd on {node}"
            ));
        }
        (self.note)(format!(
            "then run `gresgate fence {node}{undo} --apply` again, to verify and resume the node"
        ));
        Outcome::NeedsRestart
    }

    /// The files are right already; the daemons may have been restarted since they were written.
    fn finish_earlier_run(&self) -> Result<Outcome> {
        let awaits_daemons = self.found.slurmd_start_time == 0 || !listens(&self.found);
        match self.fault(&self.found) {
            None if !awaits_daemons => self.resume(),
            fault => {
                self.ask_for_restart();
                Err(fault.unwrap_or_else(|| format!("{} has not registered", self.plan.node)).into())
            }
        }
    }

    fn resume(&self) -> Result<Outcome> {
        let node = load(&self.plan.node)?;
        if node.state.is_drained() || node.state.is_down() {
            // A registration that Slurm refused may have replaced an admin's reason.
            if !(is_ours(&node) && (self.drains() || is_ours(&self.found))) {
                (self.note)(format!(
                    "{} has {}, and stays out of service: {}",
                    node.name,
                    spell(&self.plan.after),
                    node.reason
                ));
                return Ok(Outcome::Drained);
            }
            actions::resume(&node.name)?;
            await_node(&node.name, SETTLING, |node| node.state.is_responding());
        }
        (self.note)(format!("{} is in service with {}", node.name, spell(&self.plan.after)));
        Ok(Outcome::InService)
    }

    /// After a failure, resumes a node that we drained. Slurm allows that once it has registered well.
    fn give_back(&self) {
        if self.drains() {
            let node = &self.plan.node;
            await_node(node, SETTLING * 3, |node| node.slurmd_start_time != 0 && !node.state.is_invalid());
            (self.note)(actions::resume(node).map_or_else(|error| error, |()| format!("resumed {node}")));
        }
    }
}

/// Whether the node is out of service for what a fence fixes: our own drains, too few GPUs, or a
/// slurmd that could not start.
fn is_ours(node: &Node) -> bool {
    let slurms = ["gres/gpu", "gres/shard", "gres/mps", "Not responding", "Node unexpectedly rebooted"];
    [REASON, DRAIN_REASON].iter().chain(&slurms).any(|reason| node.reason.starts_with(reason))
}

/// Returns once `is_ready`, or after `limit`.
fn await_node(name: &str, limit: Duration, is_ready: fn(&Node) -> bool) {
    let deadline = Instant::now() + limit;
    while !load(name).is_ok_and(|node| is_ready(&node)) && Instant::now() < deadline {
        sleep(PAUSE / 2);
    }
}

/// The controller takes minutes to notice a slurmd that did not start, and for a moment calls any
/// node that was resumed silent. Its word counts only where a firewall hides the answer.
fn listens(node: &Node) -> bool {
    let address = (node.address.as_str(), node.port).to_socket_addrs().into_iter().flatten().next();
    match address.map(|address| TcpStream::connect_timeout(&address, SETTLING)) {
        Some(Ok(_)) => true,
        Some(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => false,
        _ => node.state.is_responding(),
    }
}
