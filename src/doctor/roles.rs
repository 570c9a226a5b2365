//! Whether Slurm is told to load the controller, cli_filter and node roles.

use super::{Report, Site};
use crate::conf::plugstack::{self, Plugin};
use crate::node::Settings;

/// The values of `PrologFlags` that are, or imply, `Alloc`.
const PROLOG_AT_ALLOCATION: [&str; 5] = ["Alloc", "Contain", "X11", "RunInJob", "ForceRequeueOnFail"];

pub struct Roles {
    pub controller: bool,
    pub filter: bool,
    /// Our line in plugstack.conf.
    pub node: Option<Plugin>,
}

impl Roles {
    pub(super) fn check(site: &Site, report: &mut Report) -> Self {
        let mut listed = |check, key, loss| check_listed(site, report, check, key, loss);
        let controller =
            listed("controller-role", "JobSubmitPlugins", "no policy applies and nothing is recorded");
        let filter =
            listed("filter-role", "CliFilterPlugins", "clients shrink `-N2 -n1` instead of refusing it");
        let node = check_plugstack(site, report);
        if node.is_some() {
            check_prolog_flags(site, report);
        }
        Self { controller, filter, node }
    }
}

fn check_listed(site: &Site, report: &mut Report, check: &'static str, key: &str, loss: &str) -> bool {
    let list = site.conf.get(key).unwrap_or_default();
    let listed = list.split(',').any(|name| name.rsplit('/').next() == Some("gresgate"));
    if listed {
        report.ok(check, format_args!("{key} loads gresgate"));
    } else {
        let then = if key == "CliFilterPlugins" {
            " on each machine that submits"
        } else {
            ", and restart slurmctld"
        };
        let help = format!("set {key}={} in {}{then}", with(list, "gresgate"), site.path.display());
        report.error(check, format_args!("{key} does not load gresgate, so {loss}"), help);
    }
    listed
}

fn check_plugstack(site: &Site, report: &mut Report) -> Option<Plugin> {
    const CHECK: &str = "node-role";
    let path = plugstack::path(&site.path, &site.conf);
    let plugins = plugstack::read(&path).map_err(|error| report.error(CHECK, error, "fix that file")).ok()?;
    let is_ours = |plugin: &Plugin| {
        plugin.path.file_name().is_some_and(|name| name.to_string_lossy().contains("gresgate"))
    };
    let Some(ours) = plugins.into_iter().find(is_ours) else {
        let message = format!("{} does not load gresgate, so no node checks its GPUs", path.display());
        report.error(CHECK, message, "add the line `optional spank_gresgate.so` to it, and restart slurmd");
        return None;
    };
    report.ok(CHECK, format_args!("{} loads gresgate", ours.place));
    if ours.required {
        let message = format!("{} says `required`, so no job runs where the library is missing", ours.place);
        report.note(CHECK, message, "write `optional`");
    }
    for ignored in Settings::parse(&ours.args).1 {
        report.error(CHECK, format_args!("{}: {ignored}", ours.place), "fix that line, and restart slurmd");
    }
    Some(ours)
}

fn check_prolog_flags(site: &Site, report: &mut Report) {
    const CHECK: &str = "prolog-flags";
    let flags = site.conf.get("PrologFlags").unwrap_or_default();
    if flags.split(',').any(|flag| PROLOG_AT_ALLOCATION.iter().any(|good| flag.eq_ignore_ascii_case(good))) {
        return report.ok(CHECK, "the prolog runs on every node of an allocation");
    }
    let message = "PrologFlags lacks Alloc, so a grant is checked only on the nodes where a step starts";
    let help =
        format!("set PrologFlags={} in {}, and restart Slurm", with(flags, "Alloc"), site.path.display());
    report.error(CHECK, message, help);
}

fn with(list: &str, item: &str) -> String {
    if list.is_empty() { item.into() } else { format!("{list},{item}") }
}
