//! Logs a lasting fault when it begins and when it ends, and not at each attempt in between.

use std::io;

use crate::slurm::log;

pub struct ErrorLatch {
    /// What is being done, such as "writing records".
    task: &'static str,
    help: &'static str,
    cause: Option<String>,
}

impl ErrorLatch {
    pub fn new(task: &'static str, help: &'static str) -> Self {
        Self { task, help, cause: None }
    }

    /// Notes how an attempt went, and returns whether it succeeded.
    pub fn note(&mut self, outcome: io::Result<()>) -> bool {
        let cause = outcome.err().map(|error| error.to_string());
        match &cause {
            _ if cause == self.cause => {}
            Some(cause) => log::error(format_args!("{} failed: {cause}; {}", self.task, self.help)),
            None => log::info(format_args!("{} works again", self.task)),
        }
        self.cause = cause;
        self.cause.is_none()
    }

    pub fn cause(&self) -> Option<&str> {
        self.cause.as_deref()
    }
}
