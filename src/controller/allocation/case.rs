//! One starting job, and what the policy makes of its grant.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::cluster::{Cluster, Text};
use crate::controller::state::State;
use crate::controller::user_cache::UserCache;
use crate::job::{Identity, Moment, Owner, Submission};
use crate::policy::{self, Breach, Findings, OnBreach, Policy};
use crate::slurm::ctld::{Starting, accounts};
use crate::slurm::log::guard;

/// How long a job's rules wait for the name service, or for the cluster after a change.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Case {
    pub arrived: Instant,
    pub starting: Starting,
    /// The policy that was in force when the job started.
    pub policy: Arc<Policy>,
    /// Root or SlurmUser sent or changed the job.
    pub privileged: bool,
    /// An exemption holds for a job that was submitted before it ended.
    pub submitted: Moment,
    /// Set once, by whichever of the hook, the gate and the writer first has the facts.
    pub findings: OnceLock<Findings>,
}

impl Case {
    pub fn judge(&self, cluster: Option<&Cluster>, identity: Option<Arc<Identity>>) -> Findings {
        let job = self.starting.job.clone();
        // A name service that is down may claim that there is no such user, who then has no groups.
        let owner = KnownOwner { uid: job.uid, identity: identity.filter(|known| !known.groups.is_empty()) };
        let submission = Submission { job, update: None, privileged: self.privileged, now: self.submitted };
        policy::check_allocation(&self.policy, cluster, submission, &owner, &self.starting.grant)
    }

    pub fn may_be_held(&self) -> bool {
        let policy = &self.policy;
        policy.settings.on_breach == OnBreach::Hold && policy.enforces_site_rules() && !self.privileged
    }

    /// The breach among `findings` for which the job must not run.
    pub fn cause<'a>(&self, findings: &'a Findings) -> Option<&'a Breach> {
        findings.breaches.iter().find(|breach| !breach.audit).filter(|_| self.may_be_held())
    }

    pub fn stopped_for(&self) -> Option<&Breach> {
        self.cause(self.findings.get()?)
    }

    /// Judges the job if its findings are still open. True once they no longer are.
    pub fn settle(&self, state: &State, users: &UserCache) -> bool {
        if self.findings.get().is_none() {
            let identity = users.at_hand(self.starting.job.uid);
            let findings =
                guard("a rule", || self.judge(state.current_cluster(), identity)).unwrap_or_default();
            if !findings.lacks_facts || self.cause(&findings).is_some() || self.arrived.elapsed() >= PATIENCE
            {
                self.findings.get_or_init(|| findings);
            }
        }
        self.findings.get().is_some()
    }
}

/// The job has its account and QOS by now, so nothing is left to predict.
struct KnownOwner {
    uid: u32,
    identity: Option<Arc<Identity>>,
}

impl Owner for KnownOwner {
    fn identity(&self) -> Option<&Identity> {
        self.identity.as_deref()
    }

    fn default_account(&self) -> Option<Text> {
        accounts::default_account(self.uid)
    }

    fn default_qos(&self, _: Option<&str>, _: &str) -> Option<Text> {
        None
    }
}
