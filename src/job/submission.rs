//! What is put before the policy: a job, and who owns it.

use serde::{Deserialize, Serialize};

use super::data::Job;
use super::update::Update;
use crate::cluster::Text;

/// A job to be judged: a new one, or a queued one as an update would leave it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Submission {
    pub job: Job,
    pub update: Option<Box<Update>>,
    /// Root or SlurmUser sent it.
    pub privileged: bool,
}

/// A user as the name service knows them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub name: Text,
    /// The primary group first.
    pub groups: Vec<Text>,
}

/// What is known of a job's owner. A policy asks only for what its rules reach.
pub trait Owner {
    /// `None` while the name service has not answered.
    fn identity(&self) -> Option<&Identity>;
    /// `None` without accounting, or where the owner has none.
    fn default_account(&self) -> Option<Text>;
    /// Whether Slurm will drop this account, which the owner lacks, and use the default.
    fn drops_account(&self, _account: &str, _partition: &str) -> bool {
        false
    }
    /// The QOS of a job that names none.
    fn default_qos(&self, account: Option<&str>, partition: &str) -> Option<Text>;
}
