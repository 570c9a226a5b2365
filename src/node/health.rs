//! The check of a whole node that `gresgate health` makes.

use std::error::Error;
use std::fmt::Display;
use std::time::Instant;

use super::notify::Host;
use super::reports::Reports;
use super::role::Role;
use crate::devices::Report;

pub struct HealthCheck {
    pub report: Report,
    /// Why the controller could not be told.
    pub untold: Option<String>,
}

/// Looks at every card, then records, publishes and drains as the plugstack line says. With `clear`,
/// the node first forgets its Xids and what its cards used to be. `note` shows a message to the user.
pub fn check_health(
    reports: &Reports,
    node: &str,
    clear: bool,
    note: fn(&dyn Display),
) -> Result<HealthCheck, Box<dyn Error>> {
    let (saved, began) = (reports.state(node), Instant::now());
    if !reports.local.is_empty() && !reports.is_local(node) && reports.survey.conf.node(node)?.is_some() {
        return Err(format!("{node} is another machine\nhelp: run this on {node}").into());
    }
    let detection = reports.detect(saved.as_ref());
    let taken = began.elapsed();
    let hidden = detection.confined;
    // The jobs' prologs go by this state, so it keeps slurmd's numbering whatever the files say now.
    let fresh = match saved {
        Some(saved) if saved.is_of_running_slurmd() && !hidden => saved,
        saved => reports.current_state(node, saved, detection.clone())?,
    };
    let settings = reports.settings.clone().unwrap_or_default();
    if hidden {
        note(&"inside a job, nothing is recorded, published or drained");
        return Ok(HealthCheck { report: { fresh }.check(&settings, || None), untold: None });
    }
    let role = Role { site: reports.site(node), settings, host: Host::Command(note) };
    let outcome = role.update(false, |latest| {
        let state = latest.filter(|latest| latest.is_of_running_slurmd()).unwrap_or(fresh);
        let mut state = state.update(node, detection);
        state.note_driver_time(taken, &role.settings);
        if clear {
            // An Xid that no look has seen yet is as old as those that were seen.
            let _ = state.inventory.read_kernel_log(&role.settings.fatal_xids);
            state.inventory.history.clear();
        }
        state
    });
    let untold = role.tell(&outcome.report, true).err();
    Ok(HealthCheck { report: outcome.report, untold })
}
