//! The controller's two logs.

use std::io;
use std::path::PathBuf;

use crate::record::decision::DecisionLog;
use crate::record::log::Log;
use crate::record::registration::{self, Registration};

/// Registrations are few and small, so their log gets this fraction of the cap on decisions.
const REGISTRATIONS_SHARE: u64 = 16;

pub struct Logs {
    pub directory: PathBuf,
    pub max_mb: u64,
    pub decisions: DecisionLog,
    registrations: Log,
}

impl Logs {
    pub fn new(directory: PathBuf, max_mb: u64) -> Self {
        Self {
            decisions: DecisionLog::new(&directory, max_mb << 20),
            registrations: Log::new(&directory, registration::FILE, (max_mb << 20) / REGISTRATIONS_SHARE),
            directory,
            max_mb,
        }
    }

    pub fn register(&mut self, records: &[Registration]) -> io::Result<()> {
        records.chunks(64).try_for_each(|records| {
            let mut lines = Vec::new();
            records.iter().try_for_each(|record| Log::encode(record, &mut lines))?;
            self.registrations.append_lines(|_| &lines)
        })
    }
}
