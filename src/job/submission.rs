//! What is put before the policy: a job, and who owns it.

use serde::{Deserialize, Serialize};

use super::data::{Field, Fields, Job, TRES_LISTS};
use super::update::Update;
use crate::cluster::{Partition, Text, TimeLimit};

/// A job to be judged: a new one, or a queued one as an update would leave it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Submission {
    pub job: Job,
    pub update: Option<Box<Update>>,
    /// Root or SlurmUser sent it.
    pub privileged: bool,
}

impl Submission {
    /// The same request with the first of its partitions and QOS, and without node lists or long texts.
    pub fn abridged(&self) -> Self {
        let mut short = self.clone();
        abridge(&mut short.job);
        short.update.iter_mut().for_each(|update| abridge(&mut update.old));
        short
    }
}

fn abridge(job: &mut Job) {
    // A list of TRES counts its parsed items too.
    let is_long = |field| job.len_of(field) > if TRES_LISTS.contains(field) { 256 } else { 32 };
    let long: Fields = Fields::all().iter().filter(|&field| is_long(field)).collect();
    let firsts = [&job.partitions, &job.qos].map(|list| Some(Text::from(list.as_ref()?.split(',').next()?)));
    job.copy_fields(&Job::default(), long | Field::RequiredNodes | Field::ExcludedNodes);
    [job.partitions, job.qos] = firsts.map(|first| first.filter(|name| name.len() <= 64));
    job.array = job.array.as_ref().map(|_| "1".into());
}

/// A user as the name service knows them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub name: Text,
    /// The primary group first.
    pub groups: Vec<Text>,
}

/// What a job's QOS and association change in the terms of its partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// The time limit that they give a job that has none.
    pub time: Option<TimeLimit>,
    /// The QOS has the flag `PartitionMaxNodes`.
    pub exceeds_max_nodes: bool,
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
    /// What accounting makes of a job there. Without a `qos` or an `account`, it has the default.
    fn limits(&self, _qos: Option<&str>, _account: Option<&str>, _partition: &Partition) -> Limits {
        Limits::default()
    }
}
