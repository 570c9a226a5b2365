//! Writes to slurmd's log and to `grants.jsonl`, without waiting long for a disk.

use std::io;
use std::time::Duration;

use super::Role;
use crate::devices::Verdict;
use crate::os::thread;
use crate::record::grant::{Event, FILE, MAX_LOG_BYTES, Record};
use crate::record::log::Log;
use crate::slurm::log;

/// The longest that slurmd or a job waits for the disk of `log_dir`.
pub const MAX_DISK_WAIT: Duration = Duration::from_secs(3);

impl Role {
    pub(super) fn record(&self, event: Event) {
        let record = Record::now(&self.site.node, event);
        if record.verdict() == Verdict::Ok {
            log::info(&record)
        } else {
            log::error(&record)
        }
        let mut file = Log::new(&self.site.log_dir, FILE, MAX_LOG_BYTES);
        let slow = || Err(io::Error::other(format!("{} does not answer", self.site.log_dir.display())));
        if let Err(error) = thread::within(MAX_DISK_WAIT, move || file.append(&record)).unwrap_or_else(slow) {
            log::error(format_args!("the line above is not in {FILE}: {error}"));
        }
    }
}
