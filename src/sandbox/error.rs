//! Why a sandbox could not be made or run.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is not installed\nhelp: install {1}")]
    NotInstalled(&'static str, &'static str),
    #[error(
        "this gresgate is built for Slurm {release}, but the slurmctld here is {0}\n\
         help: build it against the headers of the Slurm that is installed",
        release = crate::slurm::RELEASE
    )]
    OtherRelease(String),
    #[error("the sandbox cannot use the node list {0}: {1}")]
    NodeList(String, crate::hostlist::Error),
    #[error("the sandbox's {daemon} {problem}; its log ends:\n{log}")]
    Daemon { daemon: String, problem: &'static str, log: String },
    #[error("the sandbox's controller records nothing; sbatch says: {0}")]
    Silent(String),
    #[error("{0}")]
    Script(String),
    #[error("the sandbox failed: {0}")]
    Io(#[from] io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;
