//! The installation that is being checked.

use std::path::PathBuf;

use crate::conf::Conf;

pub struct Site {
    /// slurm.conf.
    pub path: PathBuf,
    pub conf: Conf,
}

impl Site {
    /// Whether slurmctld runs on this machine, or at least leaves its files here.
    pub fn is_controller(&self) -> bool {
        let here = nix::unistd::gethostname().unwrap_or_default();
        let short = |host: &str| host.split(['.', '(']).next().unwrap_or_default().to_owned();
        let keys = ["SlurmctldHost", "ControlMachine"].into_iter();
        let mut hosts = keys.flat_map(|key| self.conf.lines_of(key).filter_map(move |line| line.get(key)));
        hosts.any(|host| [short(&here.to_string_lossy()), "localhost".into()].contains(&short(host)))
            || self.conf.get("SlurmctldLogFile").is_some_and(|log| std::path::Path::new(log).is_file())
    }

    pub fn slurm_user(&self) -> &str {
        self.conf.get("SlurmUser").unwrap_or("root")
    }
}
