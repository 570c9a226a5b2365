//! Runs a site's script in Slurm's own Lua plugin.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use crate::cluster::{Partition, Text};
use crate::job::{Job, Owner};
use crate::sandbox::capture::Capture;
use crate::sandbox::client::Request;
use crate::sandbox::{Error, Result, Spec};
use crate::simulate::scenario::Scenario;
use crate::simulate::test_user::TestUser;

const WHO: &str = "who.lua";
const NOBODY: &str = "return {}";
const EVENTS: &str = "log/lua-events";

/// What the script made of one request.
#[derive(Default)]
pub struct Reply {
    /// The components as the script left them, if it accepted them all.
    pub jobs: Vec<Job>,
    /// The lines at which it refused the request.
    pub refusal: Option<String>,
    pub crash: Option<String>,
    pub messages: Vec<String>,
    pub blocked: Vec<String>,
    job_id: Option<u32>,
}

/// Has the sandbox pass each request through `script`, an absolute path, before it is recorded.
pub fn load_into(spec: &mut Spec, script: &Path, blocks: bool) {
    let script = quoted(&script.to_string_lossy());
    let wrapper = format!("local script_path, blocks = {script}, {blocks} {}", include_str!("wrapper.lua"));
    spec.files.extend([("job_submit.lua".into(), wrapper), (WHO.into(), NOBODY.into())]);
    spec.settings += "JobSubmitPlugins=lua,gresgate\n";
}

/// What was blocked while the script loaded. It is an error if it did not load.
pub fn loaded(capture: &Capture) -> Result<Vec<String>> {
    let reply = take_events(capture, "while it loads")?;
    reply
        .crash
        .map_or(Ok(reply.blocked), |cause| Err(Error::Script(format!("the script does not load: {cause}"))))
}

/// For each scenario, the reply to its submission, and that to its update if it came to one.
pub fn play(
    scenarios: &[Scenario],
    capture: &Capture,
    sent: &dyn Fn(),
) -> Result<Vec<(Reply, Option<Reply>)>> {
    let submissions = scenarios.iter().map(|scenario| (scenario, scenario.request.clone()));
    let mut replies =
        Vec::from_iter(send(capture, submissions.collect(), sent)?.into_iter().map(|reply| (reply, None)));
    let update = |at: usize| {
        let job = replies[at].0.job_id.filter(|_| !scenarios[at].update.is_empty())?;
        Some((at, (&scenarios[at], Request::update(job, &scenarios[at].update))))
    };
    let (places, updates): (Vec<_>, Vec<_>) = (0..scenarios.len()).filter_map(update).unzip();
    for (at, reply) in places.into_iter().zip(send(capture, updates, &|| ())?) {
        replies[at].1 = Some(reply);
    }
    Ok(replies)
}

fn send(capture: &Capture, requests: Vec<(&Scenario, Request)>, sent: &dyn Fn()) -> Result<Vec<Reply>> {
    let (scenarios, requests): (Vec<_>, Vec<_>) = requests.into_iter().unzip();
    let (mut replies, mut last) = (vec![], None::<usize>);
    let answers = capture.send_with(&requests, |next| {
        if let Some(last) = std::mem::replace(&mut last, next) {
            replies.push(take_events(capture, &format!("on `{}`", scenarios[last].line()))?);
            sent();
        }
        let who = next.map_or(NOBODY.into(), |next| who(&scenarios[next].user, &capture.cluster.partitions));
        Ok(capture.sandbox.write_bytes(WHO, who.as_bytes())?)
    })?;
    for ((reply, answer), scenario) in replies.iter_mut().zip(answers).zip(scenarios) {
        if reply.refusal.is_none() && reply.crash.is_none() {
            reply.jobs = answer.records.iter().map(|record| scenario.user.submission(record).job).collect();
            reply.job_id = answer.job_id;
        }
    }
    Ok(replies)
}

/// What the wrapper has noted since the last call.
fn take_events(capture: &Capture, occasion: &str) -> Result<Reply> {
    let path = capture.sandbox.path(EVENTS);
    let mut reply = Reply::default();
    let Ok(events) = fs::read(&path) else { return Ok(reply) };
    fs::remove_file(path)?;
    for (kind, text) in String::from_utf8_lossy(&events).lines().filter_map(|line| line.split_once(' ')) {
        match kind {
            "loop" => {
                return Err(Error::Script(format!(
                    "the script loops {occasion}: it was stopped at line {text}"
                )));
            }
            "crash" => reply.crash = Some(text.into()),
            "refusal" => reply.refusal = Some(text.into()),
            "blocked" => reply.blocked.push(text.into()),
            _ => reply.messages.push(text.into()),
        }
    }
    Ok(reply)
}

/// The fields in which the sandbox differs from the site, as Lua.
fn who(user: &TestUser, partitions: &[Partition]) -> String {
    let Some(identity) = user.identity() else { return NOBODY.into() };
    let qos = user.associations().and_then(<[_]>::first).map(|first| first.qos.join(","));
    let texts = fields([
        ("user_name", identity.name.to_string()),
        ("default_account", user.default_account().unwrap_or_default().into()),
        ("default_qos", user.default_qos(None, "").unwrap_or_default().into()),
        ("assoc_qos", qos.unwrap_or_default()),
    ]);
    let (time, uid, gid) = (user.now.time.as_second(), user.uid, user.gid);
    let mut who = format!(
        "return {{ time = {time}, job = {{ user_id = {uid}, group_id = {gid}, {texts} }}, partitions = {{"
    );
    for partition in partitions {
        let settings = partition.settings.as_deref().cloned().unwrap_or_default();
        let is_member = |group: &Text| identity.groups.contains(group);
        let is_open = (settings.allow_groups.is_empty() || settings.allow_groups.iter().any(is_member))
            && settings.flags.iter().all(|flag| flag != "RootOnly");
        if is_open || user.privileged {
            let texts = fields([
                ("allow_groups", settings.allow_groups.join(",")),
                ("allow_accounts", settings.allow_accounts.join(",")),
                ("deny_accounts", settings.deny_accounts.join(",")),
                ("allow_qos", settings.allow_qos.join(",")),
                ("deny_qos", settings.deny_qos.join(",")),
                ("allow_alloc_nodes", settings.allow_alloc_nodes.into()),
                ("billing_weights_str", settings.billing_weights.into()),
                ("qos", partition.qos.clone().unwrap_or_default().into()),
            ]);
            let _ = write!(who, "[{}] = {{ {texts} }}, ", quoted(&partition.name));
        }
    }
    who + "} }"
}

/// One that is empty stays nil.
fn fields<const N: usize>(all: [(&str, String); N]) -> String {
    all.iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(key, text)| format!("{key} = {}, ", quoted(text)))
        .collect()
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", String::from_iter(text.bytes().map(|byte| format!("\\{byte:03}"))))
}
