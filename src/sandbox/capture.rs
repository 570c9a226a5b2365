//! Learns what a request looks like to the controller, by sending it with Slurm's own clients.
//!
//! The sandbox's controller has no rule but the built-in one. It records each request as it
//! arrived, and the caller judges that record.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::rc::Rc;

use jiff::Timestamp;
use nix::poll::{PollFd, PollFlags, poll};

use super::{Daemon, Error, Installation, Result, Sandbox, Spec, program, wait_until};
use crate::cluster::Cluster;
use crate::policy::{Mode, NodesOverTasks, Settings};
use crate::record::decision::{self, Decisions, Record};
use crate::record::log::Reader;
use crate::record::place::POLICY;

/// How long a client may take before it is stopped.
const CLIENT_MS: u16 = 30_000;

pub enum Request {
    /// sbatch's arguments. Without a script or `--wrap`, the job gets an empty script.
    Submit(Vec<OsString>),
    /// The same without the cli_filter role, so that sbatch shrinks a job with more nodes than tasks.
    SubmitUnfiltered(Vec<OsString>),
    /// A job, and the arguments of `scontrol update`.
    Update(u32, Vec<String>),
}

#[derive(Default)]
pub struct Answer {
    /// Present if Slurm queued a job.
    pub job_id: Option<u32>,
    /// The lines that the client printed on standard error, without their `sbatch: error: `.
    pub said: Vec<String>,
    /// One for each component; none if the request never reached the controller's hook.
    pub records: Vec<Record>,
}

pub struct Capture {
    sandbox: Sandbox,
    /// Where the clients run, if not in our own directory.
    work_dir: Option<PathBuf>,
    pub cluster: Rc<Cluster>,
}

impl Capture {
    /// `settings` are for the built-in rule, which acts in sbatch too.
    pub fn start(mut spec: Spec, settings: &Settings, work_dir: Option<PathBuf>) -> Result<Self> {
        // Every task of an array counts, and no job here ever ends.
        spec.settings += "MaxJobCount=1000000\n";
        let mode = if settings.mode == Mode::Audit { "audit" } else { "enforce" };
        let builtin = if settings.nodes_over_tasks == NodesOverTasks::Warn { "warn" } else { "deny" };
        spec.files
            .insert(POLICY.into(), format!("version = 1\nmode = '{mode}'\nnodes_over_tasks = '{builtin}'\n"));
        spec.files.insert("empty.sh".into(), "#!/bin/sh\n".into());
        let mut sandbox = Sandbox::create(&spec, Installation::around(&std::env::current_exe()?)?)?;
        // A client needs no nodes, and would spend most of its time reading those of a large site.
        let conf = fs::read_to_string(sandbox.path("slurm.conf"))?;
        let conf = conf.replace("\nInclude ", "\n#Include ");
        sandbox.write("client.conf", &conf)?;
        sandbox.write("unfiltered.conf", &conf.replace("\nCliFilterPlugins=", "\n#CliFilterPlugins="))?;
        sandbox.start(&Daemon::Controller)?;
        let mut capture = Self { sandbox, work_dir, cluster: Rc::default() };
        capture.cluster = capture.await_cluster()?;
        Ok(capture)
    }

    /// Sends the requests in order, and gives an answer for each.
    pub fn send(&self, requests: &[Request]) -> Result<Vec<Answer>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let (mut starts, mut answers) = (Vec::new(), Vec::new());
        for request in requests {
            starts.push(Timestamp::now());
            answers.push(self.run(request)?);
        }
        let end = Timestamp::now();
        // One client ran at a time, so a record's time says whose it is.
        for (record, _) in self.records()?.into_iter().filter(|(record, _)| record.time < end) {
            if let Some(index) = starts.partition_point(|&start| start <= record.time).checked_sub(1) {
                answers[index].records.push(record);
            }
        }
        Ok(answers)
    }

    /// The controller learns its cluster a moment after it has started.
    fn await_cluster(&self) -> Result<Rc<Cluster>> {
        let mut found = None;
        wait_until(|| {
            found = self.records().map(|mut records| records.pop()?.1).transpose();
            found.is_some()
        });
        found.unwrap_or_else(|| Err(Error::Silent("the cluster is not known".into())))
    }

    /// Every record so far. They are written in order, so one more request shows when all are there.
    fn records(&self) -> Result<Vec<(Record, Option<Rc<Cluster>>)>> {
        let sent = Timestamp::now();
        let last = self.run(&Request::Submit(Vec::new()))?;
        let log = self.sandbox.path("log/gresgate").join(decision::FILE);
        let mut records = Vec::new();
        let mut complete = false;
        wait_until(|| {
            let reader = Reader::new(vec![log.clone()]);
            records = reader.into_iter().flat_map(Decisions::new).flatten().collect();
            complete = records.last().is_some_and(|(record, _)| record.time >= sent);
            complete || self.sandbox.pid(&Daemon::Controller).is_none()
        });
        if complete { Ok(records) } else { Err(Error::Silent(last.said.join("\n"))) }
    }

    fn run(&self, request: &Request) -> Result<Answer> {
        let name = if matches!(request, Request::Update(..)) { "scontrol" } else { "sbatch" };
        // Without stdbuf, sbatch would keep the id in its buffer for as long as `--wait` lasts.
        let mut command = self.sandbox.command("stdbuf");
        command.arg("-oL").arg(program(name)?);
        match request {
            Request::Submit(arguments) | Request::SubmitUnfiltered(arguments) => {
                command.args(["--parsable", "--hold"]).args(arguments)
            }
            Request::Update(job, arguments) => {
                command.arg("update").arg(format!("JobId={job}")).args(arguments)
            }
        };
        let stderr = self.sandbox.path("log/client.err");
        let conf =
            if matches!(request, Request::SubmitUnfiltered(_)) { "unfiltered.conf" } else { "client.conf" };
        command.env("SLURM_CONF", self.sandbox.path(conf));
        if let Some(directory) = &self.work_dir {
            command.current_dir(directory);
        }
        command.stdin(File::open(self.sandbox.path("empty.sh"))?).stdout(Stdio::piped());
        let mut client = command.stderr(File::create(&stderr)?).spawn()?;
        // The client's work is done once it prints a job's id, or ends.
        let mut line = Vec::new();
        if let Some(stdout) = client.stdout.take()
            && poll(&mut [PollFd::new(stdout.as_fd(), PollFlags::POLLIN)], CLIENT_MS) != Ok(0)
        {
            BufReader::new(stdout).read_until(b'\n', &mut line)?;
        }
        client.kill()?;
        client.wait()?;
        let said =
            String::from_utf8_lossy(&fs::read(stderr)?).lines().map(|line| plain(line, name)).collect();
        Ok(Answer { job_id: String::from_utf8_lossy(&line).trim().parse().ok(), said, records: Vec::new() })
    }
}

fn plain(line: &str, client: &str) -> String {
    let line = line.split_once(&format!("{client}: ")).map_or(line, |(_, rest)| rest);
    line.strip_prefix("error: ").unwrap_or(line).to_owned()
}
