//! Finds the policy, the site and the records that a subcommand works on.

use std::path::{Path, PathBuf};

use super::Result;
use crate::cli::{check, output};
use crate::conf::Conf;
use crate::policy::Policy;
use crate::record::place::{self, POLICY};
use crate::slurm::query::find_slurm_conf;

/// The policy that is named, or else the one beside slurm.conf.
pub fn policy_path(named: Option<&Path>, slurm_conf: Option<&Path>) -> PathBuf {
    let slurm_conf = || slurm_conf.map_or_else(find_slurm_conf, Path::to_owned);
    named.map_or_else(|| slurm_conf().with_file_name(POLICY), Path::to_owned)
}

pub fn read_policy(path: &Path) -> Result<Policy> {
    check::read(path)?.map_err(|faults| {
        check::show(&faults);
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
