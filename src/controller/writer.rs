//! The thread that writes to the records' directory.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{process, thread};

use crossbeam_channel::{Receiver, Sender};
use jiff::Timestamp;

use super::allocation::Recorder;
use super::counters::Counters;
use super::entry::Entry;
use super::error_latch::ErrorLatch;
use super::logs::Logs;
use super::shared::{Controller, active};
use super::snapshots::{SnapshotWriter, Taken};
use crate::os::disk;
use crate::record::capacity::Capacity;
use crate::record::decision::{Counted, Judged, Record, SharedCluster};
use crate::record::log::{Directory, Log};
use crate::record::registration::Registration;
use crate::record::status::{self, Status};
use crate::slurm::ctld;
use crate::slurm::log::{self, guard};

/// Short, since a kill or a reconfigure loses what is still in the queue.
pub const EVERY: Duration = Duration::from_millis(25);

/// The most decisions in one write.
const BATCH: usize = 128;

/// The least time between two writes of the status.
const STATUS_REST: Duration = Duration::from_millis(500);

/// How long slurmctld's exit waits for the last records.
const EXIT_WAIT: Duration = Duration::from_secs(1);

const HELP: &str = "make the directory writable for SlurmUser, or name another as records.dir in the policy";

/// The process is exiting, and waits until the writer clears this.
static EXITING: AtomicBool = AtomicBool::new(false);

/// What the polling thread has to write.
pub enum Chore {
    Registrations(Vec<Registration>),
    Snapshots(Box<Taken>),
    Capacity(Capacity),
}

pub struct Writer {
    controller: &'static Controller,
    chores: Receiver<Chore>,
    logs: Logs,
    snapshots: SnapshotWriter,
    allocations: Recorder,
    counters: Counters,
    /// The status as last written, and when.
    reported: Option<(Status, Instant)>,
    recording: ErrorLatch,
    reporting: ErrorLatch,
    choring: ErrorLatch,
}

impl Writer {
    pub fn new(controller: &'static Controller) -> (Sender<Chore>, Self) {
        let (sender, chores) = crossbeam_channel::bounded(4);
        let writer = Self {
            controller,
            chores,
            logs: Logs::new(PathBuf::new(), 0),
            snapshots: SnapshotWriter::default(),
            allocations: Recorder::new(controller, HELP),
            counters: Counters::new(),
            reported: None,
            recording: ErrorLatch::new("recording decisions", HELP),
            reporting: ErrorLatch::new("writing the status", HELP),
            choring: ErrorLatch::new("writing snapshots and registrations", HELP),
        };
        (sender, writer)
    }

    pub fn turn(&mut self) {
        let exiting = EXITING.load(Ordering::Acquire);
        let state = self.controller.state.load_full();
        if state.slurmctld_log.is_none() {
            return;
        }
        let (directory, max_mb) = (state.records_directory(), state.policy.settings.records.max_mb);
        if (&directory, max_mb) != (&self.logs.directory, self.logs.max_mb) {
            (self.logs, self.reported) = (Logs::new(directory, max_mb), None);
        }
        self.record_waiting();
        self.allocations.turn(exiting);
        if let Ok(chore) = self.chores.try_recv()
            && active()
        {
            let (logs, snapshots) = (&mut self.logs, &mut self.snapshots);
            let done = disk::apart(|| match chore {
                Chore::Registrations(records) => logs.register(&records),
                Chore::Capacity(record) => logs.note_capacity(&record),
                Chore::Snapshots(taken) => snapshots.write(*taken, &logs.directory),
            });
            self.choring.note(done);
        }
        if active()
            && (exiting || self.reported.as_ref().is_none_or(|(_, when)| when.elapsed() >= STATUS_REST))
        {
            self.counters.follow(&state);
            self.report();
        }
        if exiting {
            EXITING.store(false, Ordering::Release);
        }
    }

    fn record_waiting(&mut self) {
        let queue = &self.controller.queue;
        // What arrives meanwhile waits for the next turn, so that a flood cannot keep the status unwritten.
        for _ in 0..queue.len().div_ceil(BATCH) {
            self.record_batch(std::iter::from_fn(|| queue.pop()).take(BATCH).collect());
        }
    }

    fn record_batch(&mut self, entries: Vec<Entry>) {
        // Counted as dropped at the end unless written, even if that end is a panic.
        let mut unwritten = Unwritten { controller: self.controller, count: entries.len() as u64 };
        let (mut clusters, mut records) = (Vec::new(), Vec::new());
        for entry in entries {
            // A panic over one decision must not cost the others.
            guard("recording a decision", || {
                self.controller.users.prefetch(entry.submission.job.uid);
                self.counters.count(&entry);
                let cluster = entry.state.cluster.clone();
                records.push(record(entry));
                clusters.push(cluster);
            });
        }
        let mut clusters = clusters.into_iter();
        for run in records.chunk_by_mut(|one, next| one.cluster_id == next.cluster_id) {
            let cluster = clusters.nth(run.len() - 1).flatten().map(|known| known as SharedCluster);
            let (decisions, mut written) = (&mut self.logs.decisions, 0);
            self.recording.note(disk::apart(|| decisions.append(cluster, run)).map(|count| written = count));
            self.counters.0.recorded += written;
            unwritten.count -= written;
            if let Some(error) = decisions.cluster_error.take() {
                log::error(format_args!(
                    "the cluster is not in the log, so a replay will need clusters/: {error}"
                ));
            }
        }
    }

    fn report(&mut self) {
        let status = &mut self.counters.0;
        status.dropped = self.controller.queue.dropped();
        status.read_error = ctld::mismatch().map(String::from);
        status.allocations = self.allocations.counts();
        status.write_error = self.recording.cause().map(String::from);
        if self.reported.as_ref().is_some_and(|(last, when)| last == status && when.elapsed() < status::EVERY)
        {
            return;
        }
        status.time = Timestamp::now();
        self.reporting.note(write_status(&self.logs.directory, status));
        self.reported = Some((status.clone(), Instant::now()));
    }
}

struct Unwritten {
    controller: &'static Controller,
    count: u64,
}

impl Drop for Unwritten {
    fn drop(&mut self) {
        if self.count > 0 {
            self.controller.queue.count_dropped(self.count);
        }
    }
}

fn record(
    Entry { time, sender, state, mut submission, owner, decision, other_tasks, .. }: Entry,
) -> Record<Counted> {
    let known = state.cluster.as_deref();
    // Outside a sandbox, the hook has dropped them.
    let job = &mut submission.job;
    let secrets =
        [&mut job.script, &mut job.argv, &mut job.environment, &mut job.spank_job_env].map(Option::take);
    submission.update.iter_mut().for_each(|update| update.old.forget_secrets());
    let mut record = Record::from(Judged {
        time: (UNIX_EPOCH + time).try_into().unwrap_or_default(),
        sender,
        owner: owner.into_facts(&submission.job, known.map(|known| &known.cluster)),
        submission,
        policy: &state.policy,
        cluster: known.map(|known| (&known.cluster, known.id().as_str())),
        decision,
    });
    if secrets.iter().all(Option::is_some) {
        record.secrets = Some(Box::new(secrets.map(|secret| secret.unwrap_or_default().text().into())));
    }
    record.other_tasks = other_tasks.map(|tasks| tasks.take()).unwrap_or_default();
    record
}

fn write_status(directory: &Path, status: &Status) -> io::Result<()> {
    let mut line = Vec::new();
    Log::encode(status, &mut line)?;
    disk::apart(|| Directory::create(directory)?.replace(status::FILE, &line))
}

/// Has the process wait, when it exits, for the writer to take one more turn.
pub fn flush_at_exit() {
    static OWNER: AtomicU32 = AtomicU32::new(0);
    extern "C" fn flush() {
        // A forked child has no writer.
        if process::id() == OWNER.load(Ordering::Relaxed) {
            let began = Instant::now();
            EXITING.store(true, Ordering::Release);
            while EXITING.load(Ordering::Acquire) && began.elapsed() < EXIT_WAIT {
                thread::sleep(Duration::from_millis(1));
            }
        }
    }
    OWNER.store(process::id(), Ordering::Relaxed);
    ctld::at_exit(flush);
}
