//! Finds the allocations of one job in `allocations.jsonl`.

use std::io::ErrorKind;
use std::path::Path;

use serde::Serialize;

use crate::record::allocation::{self, End, Record, Start};
use crate::record::log::{ReadError, Reader, with_rotated};

/// One time that a job was given nodes.
#[derive(Serialize)]
pub struct Run {
    #[serde(flatten)]
    pub start: Start,
    pub end: Option<End>,
}

/// The oldest first. There are none where the allocation role has never been loaded.
pub fn runs_of(directory: &Path, job_id: u32, note: fn(String)) -> Vec<Run> {
    let mut runs = Vec::<Run>::new();
    let mut reader = match Reader::new(with_rotated(&directory.join(allocation::FILE))) {
        Ok(reader) => reader,
        Err(error) => {
            // Whoever may not read this log may not read the decisions either, and is told so.
            if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) {
                note(error.to_string());
            }
            return runs;
        }
    };
    while let Some(next) = reader.record() {
        match next {
            Ok(Record::Start(start)) if start.job_id == job_id => {
                // The same start once more, or a new job that has an old one's id.
                runs.retain(|run| run.start.restarts < start.restarts);
                runs.push(Run { start: *start, end: None });
            }
            Ok(Record::End(end)) if end.job_id == job_id => {
                if let Some(run) = runs.last_mut() {
                    run.end.get_or_insert(end);
                }
            }
            Ok(_) | Err(ReadError::Line { .. }) => {}
            Err(error) => note(error.to_string()),
        }
    }
    runs
}
