//! Runs Slurm's clients and `gresgate` against a test's cluster.

use std::fmt;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::Lab;

/// A user of the cluster. Programs start in its directory `work`, where all may write.
pub struct Client<'a> {
    lab: &'a Lab,
    user: String,
}

impl<'a> Client<'a> {
    pub(super) fn new(lab: &'a Lab, user: &str) -> Self {
        Self { lab, user: user.into() }
    }

    /// For full control. The program `gresgate` is the one under test.
    pub fn command(&self, program: &str) -> Command {
        let mut command = self.lab.command("setpriv");
        command.args(["--reuid", &self.user, "--regid", &self.user, "--init-groups", "--"]);
        if program == "gresgate" {
            // As at a site, so that a sandbox of its own has to set itself up.
            command.arg(self.lab.gresgate()).env_remove("LD_PRELOAD")
        } else {
            command.arg(program)
        };
        command.current_dir(self.lab.path("work")).env("HOME", self.lab.path("work")).env("USER", &self.user);
        command.stdin(Stdio::null());
        command
    }

    /// Runs a line, split as a shell would but not expanded, with `@DIR@` spelt out.
    pub fn run(&self, line: &str) -> Ran {
        let directory = self.lab.path("");
        let words = shlex::split(&line.replace("@DIR@/", directory.to_str().unwrap())).unwrap();
        Ran::of(self.command(&words[0]).args(&words[1..]))
    }

    /// Submits a job, which runs `true` unless `arguments` has its own `--wrap`.
    pub fn sbatch(&self, arguments: &str) -> Ran {
        let wrap = if arguments.contains("--wrap") { "" } else { "--wrap=true" };
        self.run(&format!("sbatch --parsable {wrap} {arguments}"))
    }

    pub fn gresgate(&self, arguments: &str) -> Ran {
        self.run(&format!("gresgate {arguments}"))
    }
}

/// A program that has ended. The checks return it, so that they chain.
pub struct Ran {
    command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let words: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
        Self {
            command: words.join(" "),
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    pub fn ok(&self) -> bool {
        self.code == Some(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// A crash is not a failure.
    #[track_caller]
    pub fn fails(self) -> Self {
        assert!(self.code.is_some_and(|code| code != 0), "should have failed: {self}");
        self
    }

    /// Either output holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "should say {text:?}: {self}");
        self
    }

    /// The id of the job that `sbatch --parsable` queued.
    #[track_caller]
    pub fn job_id(&self) -> u32 {
        let Ok(id) = self.stdout.trim().parse() else { panic!("no job was queued: {self}") };
        id
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let Ok(value) = serde_json::from_str(&self.stdout) else { panic!("not JSON: {self}") };
        value
    }

    /// The value of the first `name=value` word.
    pub fn field(&self, name: &str) -> Option<String> {
        self.stdout
            .split_whitespace()
            .find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
            .map(String::from)
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nexit status {:?}\n{}{}", self.command, self.code, self.stdout, self.stderr)
    }
}
