//! What is put before the policy.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::data::{Field, Fields, Job, TRES_LISTS};
use super::secret::Secret;
use super::update::Update;
use crate::cluster::Text;

/// A job to be judged: a new one, or a queued one as an update would leave it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Submission {
    pub job: Job,
    pub update: Option<Box<Update>>,
    /// Root or SlurmUser sent it.
    pub privileged: bool,
    pub now: Moment,
}

/// The time of a decision, on the controller's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moment {
    pub time: Timestamp,
    /// The seconds by which local time is ahead of UTC.
    pub utc_offset: i32,
}

impl Moment {
    pub fn new(time: Timestamp, zone: &TimeZone) -> Self {
        Self { time, utc_offset: zone.to_offset(time).seconds() }
    }

    /// It reads the time zone from disk, so it is not for a hook in slurmctld.
    pub fn now() -> Self {
        Self::new(Timestamp::now(), &TimeZone::system())
    }

    pub fn local(self) -> DateTime {
        Offset::from_seconds(self.utc_offset).unwrap_or(Offset::UTC).to_datetime(self.time)
    }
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
    let is_array = job.array.is_some();
    let firsts = [&job.partitions, &job.qos].map(|list| Some(Text::from(list.as_ref()?.split(',').next()?)));
    job.copy_fields(&Job::default(), long | Field::RequiredNodes | Field::ExcludedNodes);
    [job.partitions, job.qos] = firsts.map(|first| first.filter(|name| name.len() <= 64));
    job.array = is_array.then(|| "1".into());
    for secret in [&mut job.script, &mut job.argv, &mut job.environment, &mut job.spank_job_env] {
        *secret = secret.as_ref().map(|_| Secret::default());
    }
}
