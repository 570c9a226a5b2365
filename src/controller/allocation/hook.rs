//! What runs under slurmctld's write locks when a job starts or ends.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::case::Case;
use super::notes;
use super::queues::{Event, Task};
use crate::controller::shared::Controller;
use crate::slurm::ctld::JobRecord;
use crate::slurm::log;

/// True if the job must wait until the gate answers.
pub fn start(controller: &Controller, record: &JobRecord) -> bool {
    let arrived = Instant::now();
    let Some(mut starting) = readable(controller, record.starting()).flatten() else { return false };
    let (state, uid) = (controller.state.load(), starting.job.uid);
    if let Some(known) = &state.cluster {
        starting.grant.name_shares(&starting.nodes, &known.cluster);
    }
    let privileged = controller.is_privileged(uid) || notes::is_exempt(&starting.admin_comment);
    let policy = Arc::clone(&state.policy);
    let submitted = state.moment(Duration::from_secs(starting.submitted.unsigned_abs()));
    let case = Arc::new(Case { arrived, starting, policy, privileged, submitted, findings: OnceLock::new() });

    // A job that runs whatever the rules say is judged later, without the locks.
    let mut waits =
        case.may_be_held() && (!case.settle(&state, &controller.users) || case.stopped_for().is_some());
    let has_task = waits || notes::has_reason(&case.starting.admin_comment);
    if has_task && !controller.allocations.assign(Task { case: Arc::clone(&case), waits }) && waits {
        log::error(format_args!("job {} starts unchecked: too many others wait", case.starting.job_id));
        controller.allocations.dropped.fetch_add(1, Relaxed);
        waits = false;
    } else {
        controller.allocations.record(Event::Start(case, arrived.elapsed()));
    }
    waits
}

pub fn end(controller: &Controller, record: &JobRecord) {
    if let Some(ending) = readable(controller, record.ending()) {
        controller.allocations.record(Event::End(ending, Timestamp::now()));
    }
}

fn readable<T>(controller: &Controller, read: Result<T, &str>) -> Option<T> {
    let lost = |cause| {
        if controller.allocations.dropped.fetch_add(1, Relaxed) == 0 {
            log::error(format_args!("an allocation is neither judged nor recorded: {cause}"));
        }
    };
    read.map_err(lost).ok()
}
