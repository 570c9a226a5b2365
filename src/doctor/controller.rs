//! What the running controller says of itself, in its status file.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::thread;
use std::time::Duration;

use jiff::Timestamp;

use super::allocation;
use super::{Report, Site};
use crate::counted;
use crate::policy::Policy;
use crate::record::status::{self, Status};

/// How often, and how long apart, we look again for a policy that was saved a moment ago.
const RELOAD_WAIT: (u32, Duration) = (25, Duration::from_millis(200));

const IN_FORCE: &str = "policy-in-force";

pub(super) fn check(site: &Site, records: &Path, on_disk: Option<&Policy>, report: &mut Report) {
    const CHECK: &str = "controller";
    const RESTART: &str = "start or restart slurmctld, and look for gresgate in its log";
    let status = match settled_status(records, on_disk) {
        Ok(status) => status,
        Err(error) if error.kind() == ErrorKind::PermissionDenied || !site.is_controller() => {
            let help = format!("run this on the controller's machine, as root or {}", site.slurm_user());
            return report.note(CHECK, format_args!("the policy in force is not checked: {error}"), help);
        }
        Err(error) => {
            return report.error(CHECK, format_args!("slurmctld reports no status: {error}"), RESTART);
        }
    };
    let age = Timestamp::now().duration_since(status.time).as_secs();
    if age > 3 * status::EVERY.as_secs().cast_signed() {
        report.error(CHECK, format_args!("slurmctld last wrote its status {age} s ago"), RESTART);
    }
    let version = env!("CARGO_PKG_VERSION");
    if status.version != version {
        let message = format!("slurmctld runs gresgate {}, and this command is {version}", status.version);
        report.note(CHECK, message, "restart slurmctld to load the library that is installed");
    }
    if let Some(cause) = &status.read_error {
        let message = format!("gresgate cannot read jobs and partitions from slurmctld's memory: {cause}");
        let help = "report this with the output of `slurmctld -V`; meanwhile on_error decides users' updates";
        report.error(CHECK, message, help);
    }
    check_policy(&status, on_disk, report);
    check_records(&status, records, report);
    if allocation::is_listed(site) {
        allocation::check_status(&status, report);
    }
}

fn settled_status(records: &Path, on_disk: Option<&Policy>) -> io::Result<Status> {
    for _ in 0..RELOAD_WAIT.0 {
        let status = Status::read(records)?;
        if on_disk
            .is_none_or(|policy| status.policy.digest == policy.digest() && status.policy.errors.is_empty())
        {
            break;
        }
        thread::sleep(RELOAD_WAIT.1);
    }
    Status::read(records)
}

fn check_policy(status: &Status, on_disk: Option<&Policy>, report: &mut Report) {
    let in_force = &status.policy;
    let mode = if in_force.audit { ", in audit mode" } else { "" };
    if on_disk.is_some_and(|policy| in_force.digest == policy.digest()) {
        return report.ok(IN_FORCE, format_args!("policy {} is in force{mode}", in_force.digest));
    }
    let message = format!(
        "the policy on disk is not the one in force: slurmctld has used {} since {:.0}",
        in_force.digest, in_force.since
    );
    let help = match in_force.errors.first() {
        Some(error) => format!("fix what slurmctld found: {error}"),
        None if on_disk.is_none() => "fix the file; slurmctld then loads it by itself".into(),
        None => "see that slurmctld runs, and that it reads this very file".into(),
    };
    report.error(IN_FORCE, message, help);
}

fn check_records(status: &Status, records: &Path, report: &mut Report) {
    const CHECK: &str = "records";
    let help = format!("give {} a disk that is writable, has room and keeps up", records.display());
    if let Some(error) = &status.write_error {
        report.error(CHECK, format_args!("slurmctld cannot write its records: {error}"), &help);
    }
    if status.dropped > 0 {
        let message = format!("{} dropped since {:.0}", counted(status.dropped, "record"), status.started);
        report.error(CHECK, message, format_args!("{help}; a restart of slurmctld resets the count"));
    } else if status.write_error.is_none() {
        report.ok(CHECK, format_args!("{} recorded, and none lost", counted(status.recorded, "decision")));
    }
}
