//! The RPCs of the last ten minutes.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::Hash;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Statistics;
use crate::cluster::Text;

/// Seconds between two snapshots of the statistics.
pub const STATISTICS_EVERY_S: u64 = 10;

/// Samples are dropped by number and not by age, so that what led up to a hang or a crash is still
/// there when the controller is back, however long that took.
const SAMPLES: usize = (600 / STATISTICS_EVERY_S) as usize;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History(VecDeque<Sample>);

/// What happened between two snapshots.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sample {
    end: Timestamp,
    millis: u64,
    by_type: Vec<Count<Text>>,
    by_user: Vec<Count<u32>>,
}

/// A type or user, its RPCs, and their time in microseconds.
type Count<K> = (K, u64, u64);

/// Each list has the busiest first.
#[derive(Clone, Debug, Default)]
pub struct Rates {
    /// The time that the samples cover. That while the controller was down is not part of it.
    pub seconds: f64,
    pub by_type: Vec<Rate<Text>>,
    pub by_user: Vec<Rate<u32>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rate<K> {
    pub key: K,
    pub count: u64,
    /// Microseconds.
    pub total_time: u64,
    pub per_second: f64,
    /// The rate in the busiest sample, and when that ended.
    pub peak_per_second: f64,
    pub peak_time: Timestamp,
}

impl History {
    /// Adds the difference between two snapshots of one process.
    pub fn push(&mut self, before: &Statistics, after: &Statistics, end: Timestamp, length: Duration) {
        let types = |of: &Statistics| {
            of.rpc_by_type.iter().map(|rpc| (rpc.name.clone(), rpc.count, rpc.total_time)).collect()
        };
        let users =
            |of: &Statistics| of.rpc_by_user.iter().map(|rpc| (rpc.uid, rpc.count, rpc.total_time)).collect();
        self.0.push_back(Sample {
            end,
            millis: length.as_millis() as u64,
            by_type: growth(types(before), types(after)),
            by_user: growth(users(before), users(after)),
        });
        self.0.drain(..self.0.len().saturating_sub(SAMPLES));
    }

    pub fn rates(&self) -> Rates {
        let seconds = self.0.iter().map(Sample::seconds).fold(0.0, |sum, seconds| sum + seconds);
        Rates {
            seconds,
            by_type: self.sum(seconds, |sample| &sample.by_type),
            by_user: self.sum(seconds, |sample| &sample.by_user),
        }
    }

    fn sum<K: Clone + Ord>(&self, seconds: f64, counts: impl Fn(&Sample) -> &[Count<K>]) -> Vec<Rate<K>> {
        let mut rates = BTreeMap::new();
        for sample in &self.0 {
            for (key, count, time) in counts(sample) {
                let rate = rates.entry(key).or_insert_with(|| Rate {
                    key: key.clone(),
                    count: 0,
                    total_time: 0,
                    per_second: 0.0,
                    peak_per_second: 0.0,
                    peak_time: sample.end,
                });
                rate.count = rate.count.saturating_add(*count);
                rate.total_time = rate.total_time.saturating_add(*time);
                rate.per_second = rate.count as f64 / seconds;
                let now = *count as f64 / sample.seconds();
                if now > rate.peak_per_second {
                    (rate.peak_per_second, rate.peak_time) = (now, sample.end);
                }
            }
        }
        let mut rates: Vec<_> = rates.into_values().collect();
        rates.sort_by_key(|rate| std::cmp::Reverse(rate.count));
        rates
    }
}

impl Sample {
    fn seconds(&self) -> f64 {
        self.millis.max(1) as f64 / 1000.0
    }
}

/// A counter that fell was reset, so all that it now holds is new.
fn growth<K: Eq + Hash>(before: Vec<Count<K>>, after: Vec<Count<K>>) -> Vec<Count<K>> {
    let before: HashMap<_, _> = before.into_iter().map(|(key, count, time)| (key, (count, time))).collect();
    let grown = after.into_iter().map(|(key, count, time)| match before.get(&key) {
        Some(&(old_count, old_time)) if old_count <= count && old_time <= time => {
            (key, count - old_count, time - old_time)
        }
        _ => (key, count, time),
    });
    grown.filter(|(_, count, _)| *count > 0).collect()
}

#[cfg(test)]
mod tests {
    use super::super::RpcUser;
    use super::*;

    /// A history in which the users 0 and 1 had these totals, ten seconds apart.
    fn history(totals: &[[u64; 2]]) -> History {
        let statistics = |counts: [u64; 2]| Statistics {
            rpc_by_user: (0..)
                .zip(counts)
                .map(|(uid, count)| RpcUser { uid, count, total_time: count * 7 })
                .collect(),
            ..Statistics::default()
        };
        let mut history = History::default();
        for (step, pair) in (1..).zip(totals.windows(2)) {
            let end = Timestamp::from_second(step * 10).unwrap();
            history.push(&statistics(pair[0]), &statistics(pair[1]), end, Duration::from_secs(10));
        }
        history
    }

    #[test]
    fn a_flood_stands_out_from_a_larger_total() {
        let rates = history(&[[9000, 0], [9010, 0], [9020, 600], [9030, 600]]).rates();
        let peak_time = Timestamp::from_second(20).unwrap();
        let flood =
            Rate { key: 1, count: 600, total_time: 4200, per_second: 20.0, peak_per_second: 60.0, peak_time };
        assert_eq!((rates.seconds, &rates.by_user[0]), (30.0, &flood));
        assert_eq!(rates.by_user[1].per_second, 1.0);
    }

    #[test]
    fn a_reset_takes_nothing_away() {
        assert_eq!(history(&[[100, 0], [150, 0], [5, 0], [8, 0]]).rates().by_user[0].count, 58);
    }

    #[test]
    fn ten_minutes_are_kept() {
        let totals: Vec<_> = (0..100).map(|step| [step, 0]).collect();
        let rates = history(&totals).rates();
        assert_eq!((rates.seconds, rates.by_user[0].count), (600.0, 60));
    }
}
