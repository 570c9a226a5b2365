//! Answers an update. slurmctld calls the hook once for each task of an array that has a record of its
//! own, so one request can be thousands of calls.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::entry::{Entry, OtherTasks};
use super::owner::LiveOwner;
use super::shared::Controller;
use super::{components, judge};
use crate::job::{SECRETS, Submission, Update};
use crate::policy::{Decision, Outcome};
use crate::slurm::ctld::Call;
use crate::slurm::{log, release};

/// How many kinds of task an array may have in turns, and each still be judged once.
const KINDS: usize = 8;

/// What the earlier calls for one request have left.
struct Request {
    /// It is never judged, and is for an array that has been recorded.
    is_recorded: bool,
    /// The last decision for each kind of task, the newest first.
    decided: VecDeque<Entry>,
}

/// Updates take the write lock on the jobs, so they come one at a time.
static REQUEST: Mutex<Request> = Mutex::new(Request { is_recorded: false, decided: VecDeque::new() });

pub fn answer(controller: &'static Controller, call: &mut Call, time: Duration) -> Outcome {
    let mut request = REQUEST.lock().unwrap_or_else(PoisonError::into_inner);
    if call.begins_request() {
        components::forget();
        *request = Request { is_recorded: false, decided: VecDeque::new() };
    }
    let privileged = controller.is_privileged(call.sender);
    if privileged || call.changes_nothing() {
        if !request.is_recorded {
            let submission = Submission { privileged, ..call.listed_update() };
            request.is_recorded = submission.job.array.is_some();
            record_unjudged(controller, call, submission, time);
        }
        // This comes last, because reading a request takes back what has been written into it.
        if !privileged && controller.state.load().policy.enforces_site_rules() {
            call.prevent_recount();
        }
        return Outcome::Accept;
    }

    let (mut submission, is_whole) = call.update();
    if is_whole && let Some(outcome) = request.repeat(controller, call, &mut submission, time) {
        return outcome;
    }
    let mut entry = judge::decide(controller, call, submission, time);
    // What could not be read might break any rule.
    if !is_whole && entry.decision.outcome == Outcome::Accept && entry.state.policy.enforces_site_rules() {
        entry.decision = judge::failure(&entry.state.policy).unwrap_or(entry.decision);
    }
    judge::carry_out(call, &entry.submission, &entry.decision, &entry.state.policy);
    if !release::UPDATES_HAVE_A_MESSAGE && !entry.decision.message.is_empty() {
        log::info(format_args!("update of job {}: {}", job_id(&entry.submission), entry.decision.one_line()));
    }
    if is_one_task(&entry.submission) {
        entry.other_tasks = Some(Arc::new(OtherTasks::new()));
        request.decided.truncate(KINDS - 1);
        request.decided.push_front(Entry::clone(&entry));
    }
    judge::record(controller, entry)
}

impl Request {
    /// Gives a task the decision of an earlier one that was just like it.
    fn repeat(
        &mut self,
        controller: &Controller,
        call: &mut Call,
        task: &mut Submission,
        time: Duration,
    ) -> Option<Outcome> {
        if !is_one_task(task) {
            return None;
        }
        let earlier = self
            .decided
            .iter_mut()
            .find_map(|earlier| is_alike(task, &earlier.submission).then_some(earlier))?;
        task.now = earlier.submission.now;
        judge::carry_out(call, task, &earlier.decision, &earlier.state.policy);
        if !earlier.other_tasks.as_ref().is_some_and(|tasks| tasks.add(job_id(task))) {
            // The writer has taken the earlier record, so this task begins another.
            earlier.other_tasks = Some(Arc::new(OtherTasks::new()));
            judge::record(controller, Box::new(Entry { time, submission: task.clone(), ..earlier.clone() }));
        }
        Some(earlier.decision.outcome)
    }
}

/// Whether two tasks differ only in their id and index.
fn is_alike(task: &mut Submission, other: &Submission) -> bool {
    let name = |task: &mut Submission, id, index: &Option<_>| {
        task.job.array.clone_from(index);
        if let Some(Update { job_id, old, .. }) = task.update.as_deref_mut() {
            *job_id = id;
            old.array.clone_from(index);
        }
    };
    let (id, index) = (job_id(task), task.job.array.clone());
    name(task, job_id(other), &other.job.array);
    // This follows from the rest, and is counted only for a task that is judged.
    if let Some((own, others)) = task.update.as_mut().zip(other.update.as_ref()) {
        own.kept_cpus = others.kept_cpus;
    }
    // The tasks of an array share their script and environment.
    let mut whole = Submission { now: other.now, ..task.clone() };
    whole.job.copy_fields(&other.job, SECRETS);
    whole.update.iter_mut().for_each(|update| update.old.copy_fields(&other.job, SECRETS));
    let is_alike = whole == *other;
    name(task, id, &index);
    is_alike
}

/// False also for the record that stands for all the waiting tasks of an array, which rules can count.
fn is_one_task(submission: &Submission) -> bool {
    submission.job.array.as_ref().is_some_and(|indexes| indexes.bytes().all(|byte| byte.is_ascii_digit()))
}

fn job_id(submission: &Submission) -> u32 {
    submission.update.as_ref().map_or(0, |update| update.job_id)
}

fn record_unjudged(controller: &'static Controller, call: &Call, submission: Submission, time: Duration) {
    let state = controller.state.load_full();
    let entry = Entry {
        time,
        took: Duration::ZERO,
        sender: call.sender,
        owner: LiveOwner::new(submission.job.uid, &controller.users),
        submission: Submission { now: state.moment(time), ..submission },
        state,
        decision: Decision::default(),
        other_tasks: None,
    };
    judge::record(controller, Box::new(entry));
}
