//! Whether Slurm can load the library that lies on disk.

use std::path::{Path, PathBuf};
use std::{env, fs};

use elf::ElfBytes;
use elf::endian::AnyEndian;

use super::allocation;
use super::roles::Roles;
use super::{Report, Site};
use crate::sandbox::{installed_release, plugin_dir, program};
use crate::slurm::RELEASE;

const CHECK: &str = "library";

pub(super) fn check(site: &Site, roles: &Roles, report: &mut Report) {
    // The programs on disk count, not those that run: they are what the next restart starts.
    let installed =
        ["slurmctld", "slurmd", "sinfo"].into_iter().find_map(|name| installed_release(&program(name).ok()?));
    let Some(installed) = installed else {
        return report.note(
            CHECK,
            "none of Slurm's programs is here, so no library is checked",
            "put them on PATH",
        );
    };
    let rebuild =
        format!("build gresgate against the headers of Slurm {installed}, and install it before any restart");
    if installed != RELEASE {
        report.error(
            CHECK,
            format_args!("this command is built for Slurm {RELEASE}, but {installed} is installed"),
            &rebuild,
        );
    }
    let directories: Vec<PathBuf> = match site.conf.get("PluginDir") {
        Some(list) => env::split_paths(list).collect(),
        None => plugin_dir().into_iter().collect(),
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
                    "install gresgate",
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
                let message =
                    format!("{shown} is built for Slurm {built}, but {installed} is installed: {harm}");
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

/// The major release in a plugin's `plugin_version`. The file is read, not loaded, so none of it runs.
fn built_for(library: &[u8]) -> Option<String> {
    let file = ElfBytes::<AnyEndian>::minimal_parse(library).ok()?;
    let (symbols, names) = file.dynamic_symbol_table().ok()??;
    let symbol = symbols
        .iter()
        .find(|symbol| names.get(symbol.st_name as usize).is_ok_and(|name| name == "plugin_version"))?;
    let section = file.section_headers()?.get(symbol.st_shndx.into()).ok()?;
    let offset = usize::try_from(symbol.st_value.checked_sub(section.sh_addr)?).ok()?;
    let bytes = file.section_data(&section).ok()?.0.get(offset..)?.first_chunk()?;
    let version = u32::from_ne_bytes(*bytes);
    Some(format!("{:02}.{:02}", version >> 16, version >> 8 & 0xff))
}
