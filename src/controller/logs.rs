//! The controller's two logs.

use std::borrow::Cow;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::state::Known;
use crate::cluster::Text;
use crate::record::decision::{self, Counted, Record};
use crate::record::log::Log;
use crate::record::registration::{self, Registration};

/// Registrations are few and small, so their log gets this fraction of the cap on decisions.
const REGISTRATIONS_SHARE: u64 = 16;

pub struct Logs {
    pub directory: PathBuf,
    pub max_mb: u64,
    decisions: Log,
    registrations: Log,
    /// The cluster of the last decision written.
    cluster_id: Option<Text>,
}

impl Logs {
    pub fn new(directory: PathBuf, max_mb: u64) -> Self {
        Self {
            decisions: Log::new(&directory, decision::FILE, max_mb << 20),
            registrations: Log::new(&directory, registration::FILE, (max_mb << 20) / REGISTRATIONS_SHARE),
            cluster_id: None,
            directory,
            max_mb,
        }
    }

    /// Appends decisions that share one cluster, and returns how many. One that is too long is left out.
    pub fn decide(&mut self, run: &mut [(Option<Arc<Known>>, Record<Counted>)]) -> io::Result<u64> {
        let mut lines = Vec::new();
        let mut fitting = run.iter_mut().filter(|(_, record)| Log::encode(record, &mut lines).is_ok());
        let Some((known, first)) = fitting.next() else { return Ok(0) };
        let count = 1 + fitting.count() as u64;

        let same_cluster = self.cluster_id == first.cluster_id;
        let mut introduced = false;
        self.decisions.append_lines(|follows| {
            introduced = !(follows && same_cluster);
            let introduction = known.as_ref().filter(|_| introduced).and_then(|known| {
                first.cluster = Some(Box::new(known.cluster.clone()));
                with_first_line(first, &lines)
            });
            introduction.map_or(Cow::Borrowed(&lines[..]), Cow::Owned)
        })?;
        self.cluster_id.clone_from(&first.cluster_id);
        if let Some(known) = known.as_ref().filter(|_| introduced) {
            // Only a spare: the log itself holds the cluster.
            let _ = decision::keep_cluster(&self.directory, known.id(), &known.cluster);
        }
        Ok(count)
    }

    pub fn register(&mut self, records: &[Registration]) -> io::Result<()> {
        records.chunks(64).try_for_each(|records| {
            let mut lines = Vec::new();
            records.iter().try_for_each(|record| Log::encode(record, &mut lines))?;
            self.registrations.append_lines(|_| &lines)
        })
    }
}

/// `lines` with `first` in place of the first.
fn with_first_line(first: &Record<Counted>, lines: &[u8]) -> Option<Vec<u8>> {
    let mut replaced = Vec::new();
    Log::encode(first, &mut replaced).ok()?;
    replaced.extend(lines.splitn(2, |&byte| byte == b'\n').nth(1)?);
    Some(replaced)
}
