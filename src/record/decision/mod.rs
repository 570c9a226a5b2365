//! `decisions.jsonl`: each decision of the controller, with all that is needed to make it again.

mod change;
mod clusters;
mod compressed;
mod facts;
mod reader;
mod record;
mod writer;

pub use change::ClusterChange;
pub use clusters::{cluster_id, keep_cluster};
pub use facts::{DefaultQos, Facts, LimitsOf};
pub use reader::Decisions;
pub use record::{Counted, Event, FILE, Judged, Outcome, Record};
pub use writer::{DecisionLog, SharedCluster};
