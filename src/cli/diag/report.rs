//! Turns the snapshots into what `diag` shows. Times of RPCs are in microseconds.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::Text;
use crate::os::user_names::UserNames;
use crate::record::snapshot::{
    Load, ProcessState, QueuePolling, QueueSnapshot, QueuedJob, Rate, STATISTICS_EVERY_S, StatisticsSnapshot,
};

/// The name service may be the very thing that hangs.
const NAME_SERVICE_PATIENCE: Duration = Duration::from_millis(300);

/// Two snapshots in a row were missed.
const OVERDUE_S: i64 = STATISTICS_EVERY_S as i64 * 5 / 2;

#[derive(Serialize)]
pub struct Report {
    pub time: Timestamp,
    pub age_s: i64,
    pub alive: bool,
    pub controller: Controller,
    pub load: Load,
    pub rpc_by_type: Vec<Rpcs<Type>>,
    pub rpc_by_user: Vec<Rpcs<User>>,
    pub recent: Recent,
    pub queue_age_s: Option<i64>,
    pub queue_polling: QueuePolling,
    pub jobs: Vec<Job>,
}

#[derive(Serialize)]
pub struct Controller {
    pub state: Health,
    pub host: String,
    pub pid: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Running,
    Stopped,
    NotAnswering,
    Dead,
    /// The snapshots have ceased, and the process cannot be seen from here.
    Unknown,
}

#[derive(Serialize)]
pub struct Type {
    pub name: Text,
    pub id: u16,
}

#[derive(Serialize)]
pub struct Name {
    pub name: Text,
}

#[derive(Serialize)]
pub struct User {
    pub user: Text,
    pub uid: u32,
}

#[derive(Serialize)]
pub struct Rpcs<K> {
    #[serde(flatten)]
    pub key: K,
    pub count: u64,
    pub ave_time: u64,
    pub total_time: u64,
}

#[derive(Serialize)]
pub struct Recent {
    pub seconds: f64,
    pub rpc_by_type: Vec<RecentRpcs<Name>>,
    pub rpc_by_user: Vec<RecentRpcs<User>>,
}

#[derive(Serialize)]
pub struct RecentRpcs<K> {
    #[serde(flatten)]
    pub rpcs: Rpcs<K>,
    pub per_s: f64,
    pub peak_per_s: f64,
    pub peak_time: Timestamp,
}

#[derive(Serialize)]
pub struct Job {
    #[serde(flatten)]
    pub job: QueuedJob,
    pub user: Text,
}

impl Report {
    /// `heartbeat` is when the plugin last wrote its status, for which it needs no RPC.
    pub fn new(
        snapshot: StatisticsSnapshot,
        queue: Option<QueueSnapshot>,
        heartbeat: Option<Timestamp>,
    ) -> Self {
        let StatisticsSnapshot { time, controller, statistics, queue_polling, history, .. } = snapshot;
        let now = Timestamp::now();
        let age = |time: Timestamp| now.duration_since(time).as_secs().max(0);
        // Statistics need few of slurmctld's locks, so they may go on through a deadlock.
        let answering = age(time) < OVERDUE_S && !matches!(queue_polling, QueuePolling::Failing { .. });
        let beating = heartbeat.is_some_and(|time| age(time) < OVERDUE_S);
        let state = health(controller.state(), answering, beating);
        let (queue_age_s, jobs) =
            queue.map_or((None, Vec::new()), |queue| (Some(age(queue.time)), queue.jobs));

        let rates = history.rates();
        let callers = statistics
            .rpc_by_user
            .iter()
            .map(|rpcs| rpcs.uid)
            .chain(rates.by_user.iter().map(|rate| rate.key));
        let users = UserNames::look_up(callers.chain(jobs.iter().map(|job| job.uid)), NAME_SERVICE_PATIENCE);
        let user = |uid| User { user: users.name(uid), uid };
        let by_type = statistics.rpc_by_type.into_iter();
        let by_user = statistics.rpc_by_user.into_iter();
        Self {
            time,
            age_s: age(time),
            alive: state == Health::Running,
            controller: Controller { state, host: controller.host, pid: controller.pid },
            load: statistics.load,
            rpc_by_type: busiest_first(
                by_type.map(|of| Rpcs::new(Type { name: of.name, id: of.id }, of.count, of.total_time)),
            ),
            rpc_by_user: busiest_first(by_user.map(|of| Rpcs::new(user(of.uid), of.count, of.total_time))),
            recent: Recent {
                seconds: rates.seconds,
                rpc_by_type: recent(rates.by_type, |name| Name { name }),
                rpc_by_user: recent(rates.by_user, user),
            },
            queue_age_s,
            queue_polling,
            jobs: jobs.into_iter().map(|job| Job { user: users.name(job.uid), job }).collect(),
        }
    }
}

impl<K> Rpcs<K> {
    fn new(key: K, count: u64, total_time: u64) -> Self {
        Self { key, count, ave_time: total_time / count.max(1), total_time }
    }
}

fn busiest_first<K>(rpcs: impl Iterator<Item = Rpcs<K>>) -> Vec<Rpcs<K>> {
    let mut rpcs: Vec<_> = rpcs.collect();
    rpcs.sort_by_key(|rpcs| Reverse(rpcs.count));
    rpcs
}

fn recent<K, L>(rates: Vec<Rate<K>>, label: impl Fn(K) -> L) -> Vec<RecentRpcs<L>> {
    let recent = |rate: Rate<K>| RecentRpcs {
        rpcs: Rpcs::new(label(rate.key), rate.count, rate.total_time),
        per_s: rate.per_second,
        peak_per_s: rate.peak_per_second,
        peak_time: rate.peak_time,
    };
    rates.into_iter().map(recent).collect()
}

fn health(process: ProcessState, answering: bool, beating: bool) -> Health {
    match process {
        ProcessState::Gone => Health::Dead,
        ProcessState::Stopped => Health::Stopped,
        _ if answering => Health::Running,
        ProcessState::OutOfSight if !beating => Health::Unknown,
        _ => Health::NotAnswering,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_process_speaks_first_and_then_the_snapshots() {
        assert_eq!(health(ProcessState::Gone, true, true), Health::Dead);
        assert_eq!(health(ProcessState::Stopped, true, true), Health::Stopped);
        assert_eq!(health(ProcessState::Present, false, false), Health::NotAnswering);
        assert_eq!(health(ProcessState::OutOfSight, true, false), Health::Running);
        assert_eq!(health(ProcessState::OutOfSight, false, true), Health::NotAnswering);
        assert_eq!(health(ProcessState::OutOfSight, false, false), Health::Unknown);
    }
}
