//! Why a job waits, from what libslurm shows the user who asks.

mod reasons;
mod room;

use jiff::Timestamp;
use serde::Serialize;

pub use self::room::Gpus;
use self::room::Room;
use super::idle::Survey;
use crate::slurm::query::{Config, JobInfo};
use crate::slurm::release;

/// What starts each of gresgate's notes in a job's `AdminComment`.
const NOTE: &str = "gresgate: ";

#[derive(Serialize)]
pub struct Why {
    pub job_id: u32,
    pub label: String,
    pub state: String,
    /// Slurm's, and the same in words. The rest is only for a pending job.
    pub reason: Option<String>,
    pub explanation: Option<&'static str>,
    /// `None` where `PrivateData` hides the nodes or partitions.
    pub gpus: Option<Vec<Gpus>>,
    /// How the site's policy has narrowed or held the job.
    pub policy: Vec<String>,
    /// Whether what is free would hold the job. `None` if that is not what it waits for, or cannot be told.
    pub fits_now: Option<bool>,
    /// The smallest change with which it would fit.
    pub instead: Option<String>,
    /// Slurm's estimate.
    pub start_time: Option<Timestamp>,
}

impl Why {
    pub fn of(job: JobInfo, survey: Option<&Survey>, config: &Config) -> Self {
        let (reason, request) = (job.is_pending().then(|| job.reason().into_owned()), job.request());
        let room = survey.filter(|_| job.is_pending()).and_then(|survey| Room::new(&request, survey, config));
        // What is free in a reservation, and of other GRES, is not known.
        let is_plain = request.reservation.is_none() && !request.has_other_gres();
        let has_no_reason = release::BLAMES_THE_ACCOUNT
            && !config.has_slurmdbd
            && reason.as_deref() == Some("InvalidAccount");
        let nearest = room
            .as_ref()
            .filter(|_| is_plain && (has_no_reason || reason.as_deref().is_some_and(reasons::is_about_room)))
            .map(Room::nearest);
        let comment = job.admin_comment();
        let notes = comment.split(NOTE).skip(1).map(|note| note.trim_end_matches([' ', ';']));
        Self {
            job_id: job.id(),
            label: job.label(),
            state: job.state().into(),
            explanation: if has_no_reason {
                Some(reasons::NO_REAL_REASON)
            } else {
                reason.as_deref().map(reasons::in_words)
            },
            gpus: room.as_ref().map(Room::gpus),
            policy: notes
                .filter(|note| job.is_pending() && !note.starts_with("exempt"))
                .map(String::from)
                .collect(),
            fits_now: nearest.as_ref().map(|nearest| *nearest == Some(None)),
            instead: nearest.flatten().flatten(),
            start_time: Timestamp::from_second(job.start_time())
                .ok()
                .filter(|&start| job.is_pending() && start > Timestamp::now()),
            reason,
        }
    }
}
