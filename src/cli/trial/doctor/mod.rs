//! `gresgate doctor`.

mod controller;
mod directories;
mod library;
mod policy;
mod roles;

use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;

use self::roles::Roles;
use crate::cli::Outcome;
use crate::cli::output::{self, Tone};
use crate::conf::Conf;
use crate::counted;
use crate::record::place;
use crate::slurm::query::find_slurm_conf;

/// Check an installation, and say how to fix each fault
///
/// Run it on the controller's machine, as root or SlurmUser, to have every check made.
#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration [default: SLURM_CONF, or else the usual place]
    #[arg(long, value_name = "FILE")]
    conf: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

struct Site {
    /// slurm.conf.
    path: PathBuf,
    conf: Conf,
}

#[derive(Default, Serialize)]
struct Report {
    faults: u64,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    check: &'static str,
    status: Status,
    message: String,
    help: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// Worth knowing, or not to be checked from here.
    Note,
    Fault,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let path = self.conf.unwrap_or_else(find_slurm_conf);
        let site = Site { conf: Conf::read(&path)?, path };
        let mut report = Report::default();
        let roles = Roles::check(&site, &mut report);
        library::check(&site, &roles, &mut report);
        let on_disk = policy::check(&site, &mut report);
        if roles.controller {
            let records = place::find_records(&site.path)?;
            controller::check(&site, &records, on_disk.as_ref(), &mut report);
            directories::check_controller(&site, &records, &mut report);
        }
        if let Some(line) = &roles.node {
            directories::check_node(&site, line, &mut report);
        }
        if self.json {
            output::json(&report)?;
        } else {
            report.print()?;
        }
        Ok(if report.faults == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Site {
    /// Whether slurmctld runs on this machine, or at least leaves its files here.
    fn is_controller(&self) -> bool {
        let here = nix::unistd::gethostname().unwrap_or_default();
        let short = |host: &str| host.split(['.', '(']).next().unwrap_or_default().to_owned();
        let keys = ["SlurmctldHost", "ControlMachine"].into_iter();
        let mut hosts = keys.flat_map(|key| self.conf.lines_of(key).filter_map(move |line| line.get(key)));
        hosts.any(|host| [short(&here.to_string_lossy()), "localhost".into()].contains(&short(host)))
            || self.conf.get("SlurmctldLogFile").is_some_and(|log| std::path::Path::new(log).is_file())
    }

    fn slurm_user(&self) -> &str {
        self.conf.get("SlurmUser").unwrap_or("root")
    }
}

impl Report {
    fn ok(&mut self, check: &'static str, message: impl Display) {
        self.checks.push(Check { check, status: Status::Ok, message: message.to_string(), help: None });
    }

    fn note(&mut self, check: &'static str, message: impl Display, help: impl Display) {
        let (message, help) = (message.to_string(), Some(help.to_string()));
        self.checks.push(Check { check, status: Status::Note, message, help });
    }

    fn fault(&mut self, check: &'static str, message: impl Display, help: impl Display) {
        let (message, help) = (message.to_string(), Some(help.to_string()));
        self.checks.push(Check { check, status: Status::Fault, message, help });
        self.faults += 1;
    }

    fn print(&self) -> std::io::Result<()> {
        for Check { status, message, help, .. } in &self.checks {
            let (tone, word) = match status {
                Status::Ok => (Tone::Plain, "ok"),
                Status::Note => (Tone::Warning, "note"),
                Status::Fault => (Tone::Bad, "FAULT"),
            };
            output::toned_line(tone, format_args!("{word:<6} {message}"))?;
            output::lines(help.iter().map(|help| format!("       help: {help}")))?;
        }
        output::toned_line(
            if self.faults == 0 { Tone::Good } else { Tone::Bad },
            counted(self.faults, "fault"),
        )
    }
}
