//! What runs in slurmd and the prolog.
//!
//! slurmd surveys the node's GPUs once and saves the result. Each job's prolog and epilog are
//! processes of their own, which load that and take a quick look.

mod grant;
mod job;
mod journal;
mod notify;
mod reports;
mod settings;
mod site;
mod start;
mod state;
mod survey;

pub use job::{PrologResult, epilog, prolog};
pub use notify::DRAIN_REASON;
pub use reports::{Reports, expand, gres_counts};
pub use settings::Settings;
pub use site::Site;
pub use start::start;
pub use state::State;
pub use survey::{Survey, detect};

/// What each hook works with.
#[derive(Clone)]
struct Role {
    site: Site,
    settings: Settings,
}
