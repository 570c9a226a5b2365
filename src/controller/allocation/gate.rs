//! The thread that finishes what the hook could not: it waits for facts, and stops jobs.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::case::Case;
use super::notes;
use super::owner_holds::OwnerHolds;
use super::queues::{Space, Task};
use crate::controller::shared::Controller;
use crate::policy::Breach;
use crate::slurm::ctld::prolog::{self, Refused};
use crate::slurm::ctld::{self, Starting};
use crate::slurm::log::{self, guard};

/// How often a task that must wait is looked at again.
const EVERY: Duration = Duration::from_millis(20);

/// How long slurmctld may fail to answer before a job is stopped without a hold.
const RETRY_FOR: Duration = Duration::from_secs(120);
const RETRY_REST: Duration = Duration::from_secs(1);

/// srun and salloc get the reason and the kill over two connections, and end as soon as they have the second.
const MESSAGE_LEAD: Duration = Duration::from_millis(500);

pub struct Gate {
    controller: &'static Controller,
    /// Waiting for facts.
    unsettled: Vec<(Task, Space)>,
    /// Waiting for an RPC, which may be slow. They keep no other job waiting for longer than one.
    settled: VecDeque<(Task, Space)>,
    /// Jobs whose user has been told, and when to end them.
    told: VecDeque<(u32, Instant)>,
    holds: OwnerHolds,
}

impl Gate {
    pub fn new(controller: &'static Controller) -> Self {
        Self {
            controller,
            unsettled: Vec::new(),
            settled: VecDeque::new(),
            told: VecDeque::new(),
            holds: OwnerHolds::default(),
        }
    }

    pub fn turn(&mut self) {
        let tasks = self.controller.allocations.tasks.receiver();
        if self.unsettled.is_empty() && self.settled.is_empty() && self.told.is_empty() {
            self.unsettled.extend(match self.holds.next_due() {
                Some(due) => tasks.recv_deadline(due).ok(),
                None => tasks.recv().ok(),
            });
        } else if self.settled.is_empty() {
            self.unsettled.extend(tasks.recv_timeout(EVERY));
        }
        self.unsettled.extend(tasks.try_iter());
        let (state, users) = (self.controller.state.load_full(), &self.controller.users);
        for (task, space) in self.unsettled.extract_if(.., |(task, _)| task.case.settle(&state, users)) {
            if task.waits && task.case.stopped_for().is_none() {
                prolog::succeed(task.case.starting.job_id);
            }
            if task.case.stopped_for().is_some() || notes::has_reason(&task.case.starting.admin_comment) {
                self.settled.push_back((task, space));
            }
        }
        while let Some((job, _)) = self.told.pop_front_if(|(_, when)| *when <= Instant::now()) {
            prolog::fail(job);
        }
        if let Some((task, space)) = self.settled.pop_front()
            && !self.carry_out(&task.case)
        {
            self.settled.push_back((task, space));
            std::thread::sleep(RETRY_REST);
        }
        self.holds.turn();
    }

    /// False if it is worth another try.
    fn carry_out(&mut self, case: &Case) -> bool {
        let Starting { job_id, admin_comment, job, .. } = &case.starting;
        let Some(breach) = case.stopped_for() else {
            // The reason of an earlier hold would now mislead, and does no other harm.
            guard("clearing a reason", || {
                prolog::set_admin_comment(*job_id, notes::without_reason(admin_comment))
            });
            return true;
        };
        match guard("stopping a job", || stop(&case.starting, breach)) {
            Some(Ok(())) if job.interactive => self.told.push_back((*job_id, Instant::now() + MESSAGE_LEAD)),
            Some(Ok(())) => {
                prolog::succeed(*job_id);
                self.holds.watch(case.starting.leader.unwrap_or(*job_id));
            }
            // Whichever controller takes over runs the prolog again.
            Some(Err(_)) if !ctld::in_control() && !ctld::is_primary() => {}
            Some(Err(refused)) if refused.may_pass() && case.arrived.elapsed() < RETRY_FOR => return false,
            failed => {
                if let Some(Err(refused)) = failed {
                    log::error(format_args!("job {job_id} is stopped without a hold: {refused}"));
                }
                prolog::fail(*job_id);
            }
        }
        true
    }
}

/// Tells the owner why, and puts a batch job back in the queue. Each step may be taken twice.
fn stop(starting: &Starting, breach: &Breach) -> Result<(), Refused> {
    let Starting { job_id, leader, job, admin_comment, .. } = starting;
    // Only the leader of a heterogeneous job can be requeued, and it takes the others along.
    let (whole, components) = (leader.unwrap_or(*job_id), leader.is_some());
    let label = starting.array.map_or(whole.to_string(), |(array, task)| format!("{array}_{task}"));
    let reason = notes::reason(breach, (!job.interactive).then_some(&label));
    // Slurm takes no update of some jobs, such as those from scrontab.
    let if_possible =
        |done: Result<(), Refused>| done.or_else(|refused| if refused.may_pass() { done } else { Ok(()) });
    if_possible(prolog::set_admin_comment(*job_id, &notes::with_reason(admin_comment, &reason)))?;
    if job.interactive {
        return if_possible(prolog::notify(*job_id, &reason));
    }
    // `--no-requeue` guards against a second run, and this job has had none.
    let allow_requeue = |allowed| match job.requeue {
        Some(false) => if_possible(prolog::set_requeue(whole, components, allowed)),
        _ => Ok(()),
    };
    allow_requeue(true)?;
    prolog::requeue_held(whole)?;
    allow_requeue(false)?;
    // Another component may have got as far as its nodes, and then the wait is needed.
    if components { Ok(()) } else { if_possible(prolog::make_eligible(whole)) }
}
