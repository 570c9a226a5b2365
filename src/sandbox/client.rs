//! Sends one request with one of Slurm's own clients.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::poll::{PollFd, PollFlags, poll};

use super::{Result, Sandbox, program};
use crate::policy::Client;
use crate::record::decision::Record;

/// How long a client may be silent before it is stopped.
const CLIENT_MS: u16 = 30_000;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Request {
    pub client: Client,
    /// Without a script or `--wrap` among them, a batch job gets `script`.
    pub arguments: Vec<OsString>,
    /// By default, one that does nothing.
    pub script: Option<String>,
    pub environment: BTreeMap<String, String>,
    /// The arguments are those of `scontrol update` for this job.
    pub update_of: Option<u32>,
    /// Without the cli_filter role, so that the client shrinks a job with more nodes than tasks.
    pub unfiltered: bool,
    /// The job need not be queued. Any other is held.
    pub is_trial: bool,
}

#[derive(Default)]
pub struct Answer {
    /// Present if Slurm queued a job.
    pub job_id: Option<u32>,
    /// The lines that the client printed, without their `sbatch: error: `.
    pub said: Vec<String>,
    /// One for each component; none if the request never reached the controller's hook.
    pub records: Vec<Record>,
}

impl Request {
    pub fn new(client: Client, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { client, arguments: arguments.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn update(job: u32, arguments: &[String]) -> Self {
        Self { update_of: Some(job), ..Self::new(Client::default(), arguments) }
    }

    /// Whether the hold that the controller sees is only ours.
    pub(super) fn gets_held(&self) -> bool {
        let holds =
            |word: &OsString| word == "--hold" || word == "-H" || word.eq_ignore_ascii_case("priority=0");
        !self.is_only_tested() && !self.arguments.iter().any(holds)
    }

    fn is_only_tested(&self) -> bool {
        self.is_trial && self.client != Client::Salloc
    }

    pub(super) fn send(&self, sandbox: &Sandbox, work_dir: Option<&Path>) -> Result<Answer> {
        let answer = self.run(self.command(sandbox, work_dir)?)?;
        if !answer.said.iter().any(|line| line.contains("No command given")) {
            return Ok(answer);
        }
        let mut command = self.command(sandbox, work_dir)?;
        command.arg("true");
        self.run(command)
    }

    fn name(&self) -> &'static str {
        if self.update_of.is_some() { "scontrol" } else { self.client.name() }
    }

    fn command(&self, sandbox: &Sandbox, work_dir: Option<&Path>) -> Result<Command> {
        let mut command = sandbox.command(program(self.name())?);
        match self.update_of {
            Some(job) => command.arg("update").arg(format!("JobId={job}")),
            None if self.is_only_tested() => command.arg("--test-only"),
            None if self.client == Client::Sbatch => {
                // Without stdbuf, sbatch would keep the id in its buffer for as long as `--wait` lasts.
                command = sandbox.command("stdbuf");
                command.arg("-oL").arg(program("sbatch")?).args(["--parsable", "--hold"])
            }
            None => command.arg("--hold"),
        };
        let conf = sandbox.path(if self.unfiltered { "unfiltered.conf" } else { "client.conf" });
        command.args(&self.arguments).envs(&self.environment).env("SLURM_CONF", conf);
        work_dir.map(|directory| command.current_dir(directory));
        let script = self
            .script
            .as_ref()
            .map(|script| sandbox.write_bytes("script.sh", script.as_bytes()))
            .transpose()?;
        command.stdin(File::open(sandbox.path(if script.is_some() { "script.sh" } else { "empty.sh" }))?);
        Ok(command)
    }

    fn run(&self, mut command: Command) -> Result<Answer> {
        let (mut output, input) = io::pipe()?;
        let mut client = command.stdout(Stdio::from(input.try_clone()?)).stderr(input).spawn()?;
        drop(command);
        // The client's work is done once it names a job, or ends.
        let (mut bytes, mut piece) = (Vec::new(), [0; 4096]);
        while !String::from_utf8_lossy(&bytes).lines().any(|line| job_id(line).is_some())
            && poll(&mut [PollFd::new(output.as_fd(), PollFlags::POLLIN)], CLIENT_MS) != Ok(0)
            && let count @ 1.. = output.read(&mut piece)?
        {
            bytes.extend(&piece[..count]);
        }
        client.kill()?;
        client.wait()?;
        let text = String::from_utf8_lossy(&bytes);
        let is_news = |line: &&str| job_id(line).is_none() && !line.contains("Pending job allocation");
        let said = text.lines().filter(is_news).map(|line| plain(line, self.name())).collect();
        Ok(Answer { job_id: text.lines().find_map(job_id), said, records: Vec::new() })
    }
}

fn job_id(line: &str) -> Option<u32> {
    let waiting = line.split_once(" queued and waiting").and_then(|(start, _)| start.rsplit(' ').next());
    waiting.unwrap_or(line).parse().ok()
}

fn plain(line: &str, client: &str) -> String {
    let line = line.split_once(&format!("{client}: ")).map_or(line, |(_, rest)| rest);
    line.strip_prefix("error: ").unwrap_or(line).to_owned()
}
