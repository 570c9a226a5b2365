//! The site's policy: loading, checking and evaluating it.

mod decision;

pub use decision::{Code, Decision, Fired, Outcome, Verdict};
