//! The site's policy: loading, checking and evaluating it.

mod advice;
mod allocation;
mod compile;
mod compiled;
mod confine;
mod decide;
mod decision;
mod diagnostics;
mod document;
mod eval;
mod explain;
mod facts;
mod load;
mod names;
mod reference;
mod rewrite;
mod rule;
mod run;
mod schema;
mod search;
mod settings;
mod test_case;
mod value;

pub use allocation::{Breach, Findings, check_allocation};
pub use compile::Mentions;
pub use compiled::{BUILTIN_RULE, Policy};
pub use decide::{advise, decide, explain};
pub use decision::{Code, Decision, Fired, Outcome, Verdict};
pub use diagnostics::{Diagnostics, Located};
pub use document::MAX_BYTES;
pub use explain::{Change, Step};
pub use reference::{field_table, vocabulary};
pub use schema::schema;
pub use settings::{Mode, NodesOverTasks, OnBreach, OnError, Records, Settings};
pub use test_case::{Expect, Mismatch, Test};
