//! Compares what the controller and the node really have with what the files say.

use std::io::ErrorKind;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use super::plan::Plan;
use crate::devices::{Counts, Report, UNTYPED, spell};
use crate::node::{Reports, gres_counts};
use crate::slurm::query::Node;

const MAX_CONNECT_WAIT: Duration = Duration::from_secs(10);

/// What the node's slurmd last said. Unlike a new look, it is under the files that slurmd read.
pub fn last_report(reports: &Reports, node: &Node) -> Option<Report> {
    let saved = reports.settings.as_ref().and_then(|_| reports.state(&node.name)?.reported);
    saved.or_else(|| reports.told(&node.name, &node.extra))
}

pub fn faults(report: &Report) -> usize {
    report.devices.iter().filter(|gpu| gpu.verdict.is_fault()).count()
}

/// The controller may know a type for GPUs that slurm.conf leaves without one.
pub fn agree(written: &Counts, counted: &Counts) -> bool {
    written.values().sum::<u64>() == counted.values().sum::<u64>()
        && written.iter().all(|(kind, count)| kind == UNTYPED || counted.get(kind) == Some(count))
}

/// How the node's or the controller's view differs from the plan.
pub fn difference(reports: &Reports, plan: &Plan, node: &Node) -> Option<String> {
    let (name, wanted) = (&node.name, &plan.after);
    let counted = gres_counts(&node.gres).unwrap_or_default();
    match last_report(reports, node) {
        Some(report) if report.configured != *wanted => Some(format!(
            "{name} does not share these files: its slurmd is still configured with {}",
            spell(&report.configured)
        )),
        Some(report) if faults(&report) > plan.edit.tolerated_faults => {
            Some(format!("{name} reports: {report}"))
        }
        _ if node.state.is_invalid() => {
            Some(format!("slurmctld refuses the registration of {name}: {}", node.reason))
        }
        _ if !agree(wanted, &counted) => {
            Some(format!("slurmctld counts {} on {name}, not {}", spell(&counted), spell(wanted)))
        }
        _ => None,
    }
}

/// Whether a daemon that is running has yet to read the files.
pub fn is_behind(reports: &Reports, plan: &Plan, node: &Node) -> bool {
    let slurmd = || last_report(reports, node).is_some_and(|report| report.configured != plan.after);
    let counted = gres_counts(&node.gres).unwrap_or_default();
    node.state.is_invalid() || !agree(&plan.after, &counted) || slurmd() && listens(node)
}

/// The controller takes minutes to notice a slurmd that did not start, and for a moment calls any
/// node that was resumed silent. Its word counts only where a firewall hides the answer.
pub fn listens(node: &Node) -> bool {
    let address = (node.address.as_str(), node.port).to_socket_addrs().into_iter().flatten().next();
    match address.map(|address| TcpStream::connect_timeout(&address, MAX_CONNECT_WAIT)) {
        Some(Ok(_)) => true,
        Some(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => false,
        _ => node.state.is_responding(),
    }
}
