//! What a comparison found.

use std::collections::BTreeMap;

use serde::Serialize;

use super::difference::Difference;
use crate::job::{Moment, Owner};
use crate::simulate::scenario::Scenario;

/// Further commands are not told apart.
const MOST_BLOCKED: usize = 50;

#[derive(Default, Serialize)]
pub struct Report {
    /// The requests that were compared.
    pub total: usize,
    pub different: usize,
    /// Further ones, which Slurm's client refused to send.
    pub unsent: usize,
    /// One for each cause, the commonest first.
    pub examples: Vec<Example>,
    /// The script's commands and writes, each with how often it was kept from it.
    pub blocked: BTreeMap<String, usize>,
}

#[derive(Serialize)]
pub struct Example {
    #[serde(flatten)]
    pub difference: Difference,
    /// The requests that differ for this cause.
    pub count: usize,
    /// The shortest command line that shows it.
    pub sbatch: String,
    /// What else it takes: a user, a time, a script or variables.
    pub circumstances: String,
}

impl Report {
    pub(super) fn note_blocked(&mut self, actions: impl IntoIterator<Item = String>) {
        for action in actions {
            let has_room = self.blocked.len() < MOST_BLOCKED || self.blocked.contains_key(&action);
            *self.blocked.entry(if has_room { action } else { "(others)".into() }).or_default() += 1;
        }
    }
}

impl Example {
    pub(super) fn new(count: usize, scenario: &Scenario, difference: Difference) -> Self {
        Self {
            difference,
            count,
            sbatch: scenario.line().trim().into(),
            circumstances: circumstances(scenario),
        }
    }
}

pub(super) fn circumstances(Scenario { request, user, .. }: &Scenario) -> String {
    let (mut parts, ordinary) = (vec![], user.ordinary());
    if let Some(identity) =
        user.identity().filter(|_| (user.identity(), user.uid) != (ordinary.identity(), ordinary.uid))
    {
        parts.push(format!("user {} (uid {})", identity.name, user.uid));
        parts.extend((!identity.groups.is_empty()).then(|| format!("groups {}", identity.groups.join(","))));
    }
    parts.extend(user.default_account().map(|account| format!("default account {account}")));
    parts.extend(user.default_qos(None, "").map(|qos| format!("default QOS {qos}")));
    let is_now = user.now.time.duration_since(Moment::now().time).abs().as_mins() < 30;
    parts.extend((!is_now).then(|| user.now.local().strftime("at %a %F %R").to_string()));
    parts.extend(request.script.as_ref().map(|script| format!("script {script:?}")));
    parts.extend(request.environment.iter().map(|(name, value)| format!("{name}={value}")));
    parts.join(", ")
}
