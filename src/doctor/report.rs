//! What the checks found.

use std::fmt::Display;

use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Report {
    #[serde(rename = "faults")]
    pub errors: u64,
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct Check {
    check: &'static str,
    pub status: Status,
    pub message: String,
    pub help: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// Worth knowing, or not to be checked from here.
    Note,
    #[serde(rename = "fault")]
    Error,
}

impl Report {
    pub fn ok(&mut self, check: &'static str, message: impl Display) {
        self.checks.push(Check { check, status: Status::Ok, message: message.to_string(), help: None });
    }

    pub fn note(&mut self, check: &'static str, message: impl Display, help: impl Display) {
        let (message, help) = (message.to_string(), Some(help.to_string()));
        self.checks.push(Check { check, status: Status::Note, message, help });
    }

    pub fn error(&mut self, check: &'static str, message: impl Display, help: impl Display) {
        let (message, help) = (message.to_string(), Some(help.to_string()));
        self.checks.push(Check { check, status: Status::Error, message, help });
        self.errors += 1;
    }
}
