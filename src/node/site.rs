//! Where a node's files are.

use std::path::{Path, PathBuf};

use super::settings::Settings;
use crate::conf::Conf;
use crate::slurm::spank::short_hostname;

#[derive(Clone, Debug)]
pub struct Site {
    pub node: String,
    pub slurm_conf: PathBuf,
    /// Holds what the node remembers. `None` if slurm.conf cannot be read.
    pub spool: Option<PathBuf>,
    /// Holds `grants.jsonl`.
    pub log_dir: PathBuf,
}

impl Site {
    pub fn new(node: &str, slurm_conf: &Path, conf: Option<&Conf>, settings: &Settings) -> Self {
        let host = short_hostname();
        let expand = |path: &str| PathBuf::from(path.replace("%n", node).replace("%h", &host));
        let slurmd_log = conf.and_then(|conf| conf.get("SlurmdLogFile")).map(expand);
        let logs = slurmd_log
            .as_deref()
            .and_then(Path::parent)
            .filter(|dir| dir.is_absolute() && !dir.starts_with("/dev"));
        let spool = conf.map(|conf| expand(conf.get("SlurmdSpoolDir").unwrap_or("/var/spool/slurmd")));
        Self {
            node: node.into(),
            slurm_conf: slurm_conf.into(),
            spool: spool.map(|spool| spool.join("gresgate")),
            log_dir: match &settings.log_dir {
                Some(dir) => expand(dir),
                None => logs.unwrap_or(Path::new("/var/log")).join("gresgate"),
            },
        }
    }
}
