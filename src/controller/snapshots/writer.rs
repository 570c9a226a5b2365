//! Writes the snapshots, and carries their history from one to the next.

use std::io;
use std::path::Path;
use std::time::Instant;

use super::poller::Taken;
use crate::record::log::{Directory, Version};
use crate::record::snapshot::{Process, Snapshot, StatisticsSnapshot};

#[derive(Default)]
pub struct SnapshotWriter {
    last: Option<(Instant, StatisticsSnapshot)>,
}

impl SnapshotWriter {
    pub fn write(&mut self, taken: Taken, dir: &Path) -> io::Result<()> {
        let directory = Directory::create(dir)?;
        let Taken { time, at, statistics, queue_polling, queue } = taken;
        let (controller, history) = match self.last.take() {
            Some((then, mut last)) => {
                last.history.push(&last.statistics, &statistics, time, at - then);
                (last.controller, last.history)
            }
            None => {
                // A damaged file is no reason to stop writing.
                let earlier = StatisticsSnapshot::read(&directory).ok().flatten();
                (Process::this(), earlier.map(|earlier| earlier.history).unwrap_or_default())
            }
        };
        let snapshot =
            StatisticsSnapshot { v: Version, time, controller, statistics, queue_polling, history };
        let queue_written = queue.map_or(Ok(()), |queue| queue.write(&directory));
        self.last.insert((at, snapshot)).1.write(&directory).and(queue_written)
    }
}
