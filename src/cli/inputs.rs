//! Finds the policy, the site and the records that a subcommand works on.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::outcome::Result;
use super::output;
use crate::conf::{self, Conf};
use crate::policy::{Diagnostics, Policy};
use crate::record::place::{self, POLICY};
use crate::slurm::query::{find_slurm_conf, slurm_conf_path};

/// The policy that is named, or else the one beside slurm.conf.
pub fn policy_path(named: Option<&Path>, slurm_conf: Option<&Path>) -> PathBuf {
    let slurm_conf = || slurm_conf.map_or_else(find_slurm_conf, Path::to_owned);
    named.map_or_else(|| slurm_conf().with_file_name(POLICY), Path::to_owned)
}

/// The outer error is for a file that cannot be read.
pub fn parse_policy(path: &Path) -> Result<std::result::Result<Policy, Diagnostics>> {
    let bytes = conf::load_file(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(Policy::parse(&path.to_string_lossy(), &bytes))
}

pub fn show_errors(errors: &Diagnostics) {
    let _ = writeln!(io::stderr(), "{errors}");
}

pub fn read_policy(path: &Path) -> Result<Policy> {
    parse_policy(path)?.map_err(|errors| {
        show_errors(&errors);
        format!("{} has errors", path.display()).into()
    })
}

/// The configuration that is named, or else this machine's slurm.conf.
pub fn read_site(named: Option<&Path>) -> Result<Conf> {
    let path = named.map_or_else(find_slurm_conf, Path::to_owned);
    let site = Conf::read(&path).map_err(|error| match named {
        None if error.is_absent() => {
            format!("{error}\nhelp: set SLURM_CONF, or name a configuration with --conf")
        }
        _ => error.to_string(),
    })?;
    if site.partitions().next().is_none() {
        return Err(format!("{} has no PartitionName line", path.display()).into());
    }
    Ok(site)
}

/// The configuration that the policy at `path` names for its tests. A policy that was copied to a
/// site without it is tested on that site.
pub fn test_cluster(policy: &Policy, path: &Path) -> Option<PathBuf> {
    let cluster = path.with_file_name("").join(policy.test_cluster.as_ref()?);
    if cluster.exists() || !has_site() {
        return Some(cluster);
    }
    output::note(format_args!("there is no {}, so this site's nodes are used", cluster.display()));
    None
}

pub fn has_site() -> bool {
    find_slurm_conf().is_file()
}

/// The directory of the controller's records.
pub fn records(named: Option<&Path>, slurm_conf: Option<&Path>) -> Result<PathBuf> {
    let slurm_conf = slurm_conf.map_or_else(find_slurm_conf, Path::to_owned);
    Ok(named.map_or_else(|| place::find_records(&slurm_conf), |directory| Ok(directory.to_owned()))?)
}

#[derive(clap::Args)]
pub struct Records {
    /// The directory of the controller's records [default: as slurm.conf and the policy say]
    #[arg(long)]
    dir: Option<PathBuf>,
}

impl Records {
    pub fn directory(&self) -> Result<PathBuf> {
        self.dir.clone().map_or_else(|| records(None, Some(&slurm_conf_path()?)), Ok)
    }
}
