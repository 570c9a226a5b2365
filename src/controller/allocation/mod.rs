//! The allocation role: judges what each job was really granted, before anything of it runs.
//!
//! The [`hook`] runs under slurmctld's write locks, so it only reads the job, runs the rules and fills
//! two [`queues`]. The [`gate`]'s thread waits for missing facts and stops jobs, and the controller's
//! writer calls the [`recorder`].

mod case;
mod gate;
mod hook;
mod notes;
mod owner_holds;
pub(super) mod queues;
mod recorder;
mod records;

pub(super) use gate::Gate;
pub use hook::{end, start};
pub use notes::note_sender;
pub(super) use queues::is_loaded;
pub use queues::note_loaded;
pub(super) use recorder::Recorder;
