//! Whether Slurm can load the library that lies on disk.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::allocation;
use super::plugin_file::built_for;
use super::roles::Roles;
use super::upgrade::NextSlurm;
use super::{Report, Site};
use crate::sandbox::{installed_release, plugin_dir, program};
use crate::slurm::RELEASE;

const CHECK: &str = "library";

pub(super) fn check(site: &Site, roles: &Roles, next: Option<&NextSlurm>, report: &mut Report) {
    // The programs on disk count, not those that run: they are what the next restart starts.
    let on_path = || {
        ["slurmctld", "slurmd", "sinfo"].into_iter().find_map(|name| installed_release(&program(name).ok()?))
    };
    let installed = next.map(|next| next.release.clone()).or_else(on_path);
    let Some(installed) = installed else {
        return report.note(
            CHECK,
            "none of Slurm's programs is here, so no library is checked",
            "put them on PATH",
        );
    };
    let rebuild =
        format!("build gresgate against the headers of Slurm {installed}, and install it before any restart");
    let other = match next {
        Some(next) => format!("{} has {installed}", next.prefix.display()),
        None => format!("{installed} is installed"),
    };
    if installed != RELEASE {
        report.error(CHECK, format_args!("this command is built for Slurm {RELEASE}, but {other}"), &rebuild);
    }
    let directories: Vec<PathBuf> = match (site.conf.get("PluginDir"), next) {
        // Slurm's own directory goes with Slurm, and a site's own stays.
        (Some(list), Some(next)) => {
            let own = env::split_paths(list).filter(|directory| !directory.join("auth_munge.so").exists());
            own.chain(next.plugin_dir.clone()).collect()
        }
        (Some(list), None) => env::split_paths(list).collect(),
        (None, Some(next)) => next.plugin_dir.iter().cloned().collect(),
        (None, None) => plugin_dir().into_iter().collect(),
    };
    let spank = roles.node.as_ref().map_or(Path::new("spank_gresgate.so"), |line| &line.path);
    for (name, needed, harm) in [
        (
            Path::new("job_submit_gresgate.so"),
            roles.controller && site.is_controller(),
            "slurmctld will not start",
        ),
        (Path::new("cli_filter_gresgate.so"), roles.filter, "sbatch, srun and salloc fail"),
        (Path::new("prep_gresgate.so"), allocation::is_listed(site), "slurmctld and slurmd will not start"),
        (spank, roles.node.is_some(), "slurmd cannot load it"),
    ] {
        let mut candidates = directories
            .iter()
            .map(|directory| directory.join(name))
            .chain(name.has_root().then(|| name.into()));
        let Some(path) = candidates.find(|path| path.exists()) else {
            if needed {
                let place = directories
                    .iter()
                    .filter(|_| !name.has_root())
                    .map(|directory| directory.to_string_lossy());
                let place = place.reduce(|all, next| all + " and " + next).unwrap_or("this machine".into());
                report.error(
                    CHECK,
                    format_args!("{} is missing from {place}: {harm}", name.display()),
                    if next.is_some() { &rebuild } else { "install gresgate" },
                );
            }
            continue;
        };
        let shown = path.display();
        match fs::read(&path).map(|bytes| built_for(&bytes)) {
            Ok(Some(built)) if built == installed => {
                report.ok(CHECK, format_args!("{shown} is built for Slurm {built}"))
            }
            Ok(Some(built)) => {
                let message = format!("{shown} is built for Slurm {built}, but {other}: {harm}");
                report.error(CHECK, message, &rebuild);
            }
            Ok(None) => report.error(
                CHECK,
                format_args!("{shown} is not a Slurm plugin: {harm}"),
                "install gresgate again",
            ),
            Err(error) => {
                report.error(CHECK, format_args!("cannot read {shown}: {error}"), "make it readable by all")
            }
        }
    }
}
