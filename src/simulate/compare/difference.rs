//! How the script's answer to one request differs from the policy's.

use std::collections::BTreeMap;

use serde::Serialize;

use super::lua::Reply;
use crate::job::{Field, Job, SECRETS, Secret, sbatch};
use crate::policy::{BUILTIN_RULE, Policy, Verdict};
use crate::simulate::judgement::Judgement;

#[derive(Clone, Serialize)]
pub struct Difference {
    pub kind: Kind,
    /// The same for all requests that differ in the same way.
    pub cause: String,
    /// What each makes of the request.
    pub lua: String,
    pub policy: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    OnlyLuaRefuses,
    OnlyPolicyRefuses,
    JobsDiffer,
    LuaCrashes,
}

/// `subject` is the word for what was judged.
pub fn between(reply: &Reply, judged: &Judgement, policy: &Policy, subject: &str) -> Vec<Difference> {
    let says =
        |verdict: &str, lines: Vec<&str>| [verdict].into_iter().chain(lines).collect::<Vec<_>>().join(" | ");
    let by_policy = says(if judged.accepted() { "accepts" } else { "refuses" }, judged.message());
    let differs = |kind, cause, verdict| {
        let lua = says(verdict, reply.messages.iter().map(String::as_str).collect());
        vec![Difference { kind, cause, lua, policy: by_policy.clone() }]
    };
    let refusing = [Verdict::Deny, Verdict::Error]
        .into_iter()
        .flat_map(|verdict| judged.rules(policy, Some(verdict)))
        .next();
    let is_spared =
        policy.settings.exempt_root && judged.components.iter().any(|each| each.submission.privileged);
    let mut found = match (&reply.crash, &reply.refusal, refusing.filter(|rule| rule != BUILTIN_RULE)) {
        (Some(crash), ..) => differs(Kind::LuaCrashes, format!("The script crashes: {crash}"), "crashes"),
        (_, Some(lines), _) if judged.accepted() => {
            let lines = if lines.contains(' ') {
                format!("lines {}", lines.replace(' ', ", "))
            } else {
                format!("line {lines}")
            };
            differs(
                Kind::OnlyLuaRefuses,
                format!("Only the script refuses the {subject}, at {lines}"),
                "refuses",
            )
        }
        (_, None, _) if judged.accepted() => reply
            .jobs
            .iter()
            .zip(&judged.components)
            .flat_map(|(lua, ours)| of_jobs(lua, ours.job(), subject))
            .collect(),
        (_, None, Some(rule)) => differs(
            Kind::OnlyPolicyRefuses,
            format!("Only the policy refuses the {subject}, by rule {rule}"),
            "accepts",
        ),
        // What gresgate refuses under any policy is no part of a port.
        _ => vec![],
    };
    if is_spared && reply.crash.is_none() {
        found.truncate(1);
        found.iter_mut().for_each(|each| {
            each.cause = "The policy has exempt_root, and the script judges root too".into()
        });
    }
    found
}

fn of_jobs(lua: &Job, ours: &Job, subject: &str) -> Vec<Difference> {
    let difference = |what: &str, [lua, policy]: [Option<String>; 2]| {
        let [lua, policy] = [lua, policy].map(|value| value.unwrap_or_else(|| "(not given)".into()));
        let cause = format!("The {subject} ends up with another {what}");
        (lua != policy).then_some(Difference { kind: Kind::JobsDiffer, cause, lua, policy })
    };
    // The two requests were sent a moment apart.
    let is_same_begin =
        lua.begin_time.zip(ours.begin_time).is_some_and(|(a, b)| a.abs_diff(b) < BEGIN_SECONDS);
    // Clients work out the least CPUs from the other options, which a script then changes without them.
    let fields = (lua.differences(ours) - SECRETS - Field::MinCpus).into_iter();
    let fields = fields.filter(|&field| {
        (lua.given(field) || ours.given(field)) && !(field == Field::BeginTime && is_same_begin)
    });
    let mut found = Vec::from_iter(fields.filter_map(|field| {
        let shown = [lua, ours].map(|job| sbatch::shown(job, field));
        let name = shown.iter().flatten().next()?.split('=').next()?.to_owned();
        difference(&name, shown)
    }));
    found.dedup_by(|a, b| a.cause == b.cause);
    found.extend(difference(
        "script",
        [lua, ours].map(|job| job.script.as_ref().map(|script| format!("{:?}", script.text()))),
    ));
    let [theirs, own] =
        [lua, ours].map(|job| BTreeMap::from_iter(job.environment.iter().flat_map(Secret::variables)));
    let names = theirs.keys().chain(own.keys().filter(|name| !theirs.contains_key(*name)));
    for name in names.filter(|name| !["SLURM_CONF", "LD_PRELOAD"].contains(name)) {
        found.extend(difference(
            &format!("${name}"),
            [&theirs, &own].map(|all| all.get(name).map(|value| format!("{name}={value}"))),
        ));
    }
    found
}

const BEGIN_SECONDS: u64 = 600;
