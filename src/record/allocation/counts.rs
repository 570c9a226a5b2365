//! What the allocation role has done since slurmctld started. It is a part of `status.json`.

use serde::{Deserialize, Serialize};

use crate::cluster::Text;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// Each start is one of these four.
    pub lawful: u64,
    /// It broke a rule that is enforced, and ran.
    pub breached: u64,
    pub held: u64,
    /// It broke no rule that could judge it, and some rule could not.
    pub unjudged: u64,
    /// For each rule of the policy in force.
    pub rules: Vec<Breaches>,
    /// The time that all the starts spent in the hook.
    pub hook_ns: u64,
    /// Starts and ends that are missing from the log.
    pub dropped: u64,
    /// Why the last write failed, until one succeeds.
    pub write_error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Breaches {
    pub rule: Text,
    pub audit: bool,
    pub count: u64,
}

impl Counts {
    pub fn starts(&self) -> u64 {
        self.lawful + self.breached + self.held + self.unjudged
    }
}
