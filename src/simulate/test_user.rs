//! The user in whose name a captured request is judged.

use nix::unistd::User;

use crate::cluster::Text;
use crate::conf::Conf;
use crate::job::{Identity, Job, Submission};
use crate::os::nss::look_up_identity;
use crate::record::decision::{DefaultQos, Facts, Record};

/// Stands for any ordinary user, and is in no group.
const ANYONE: &str = "someone";

/// The uid and gid of a user whom this machine does not know.
const UNKNOWN_ID: u32 = 60_000;

#[derive(Default)]
pub struct Description<'a> {
    pub user: Option<&'a str>,
    /// If there are none, the user has those that the name service gives.
    pub groups: &'a [String],
    pub default_account: Option<&'a str>,
    pub default_qos: Option<&'a str>,
}

pub struct TestUser {
    uid: u32,
    gid: u32,
    privileged: bool,
    pub facts: Facts,
}

impl TestUser {
    pub fn new(description: &Description, site: &Conf) -> Self {
        let name = description.user.unwrap_or(ANYONE);
        let known = description.user.and_then(|name| User::from_name(name).ok()?);
        let (uid, gid) =
            known.as_ref().map_or((UNKNOWN_ID, UNKNOWN_ID), |user| (user.uid.into(), user.gid.into()));
        let groups = match description.groups {
            [] => known.and_then(|_| look_up_identity(uid).ok()?).unwrap_or_default().groups,
            named => named.iter().map(Text::from).collect(),
        };
        let qos = DefaultQos { qos: description.default_qos.map(Text::from), ..DefaultQos::default() };
        Self {
            uid,
            gid,
            privileged: uid == 0 || site.get("SlurmUser") == Some(name),
            facts: Facts {
                user: Some(Identity { name: name.into(), groups }),
                default_account: description.default_account.map(Text::from),
                default_qos: vec![qos],
                ..Facts::default()
            },
        }
    }

    /// The recorded request, as if this user had sent it.
    pub fn submission(&self, record: &Record) -> Submission {
        let own = |job: &mut Job| (job.uid, job.gid) = (self.uid, self.gid);
        let mut submission = Submission { privileged: self.privileged, ..record.submission() };
        own(&mut submission.job);
        submission.update.iter_mut().for_each(|update| own(&mut update.old));
        submission
    }
}
