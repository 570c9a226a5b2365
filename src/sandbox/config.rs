//! What a sandbox is made of, and the configuration files that say so to Slurm.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use nix::unistd::{Uid, User};

use super::ports::Ports;
use super::{Error, Result};
use crate::hostlist::HostList;

/// In every text, `@DIR@` stands for the sandbox's directory.
#[derive(Clone, Debug)]
pub struct Spec {
    /// `NodeName` and `PartitionName` lines, without addresses or ports.
    pub nodes: String,
    /// More lines for slurm.conf. Each replaces the sandbox's own line of that key; one without
    /// a value removes it.
    pub settings: String,
    /// Files beside slurm.conf, by name.
    pub files: BTreeMap<String, String>,
    /// The stand-in device files.
    pub devices: Vec<String>,
    pub roles: Roles,
    /// The arguments on the plugstack line.
    pub node_arguments: String,
    /// Other users of this machine may use the sandbox.
    pub shared: bool,
    /// The rules judge root and SlurmUser like anyone else, in updates too.
    pub nobody_is_exempt: bool,
    /// The records hold scripts, arguments and environments.
    pub records_secrets: bool,
}

/// Where the plugin is loaded.
#[derive(Clone, Copy, Debug)]
pub struct Roles {
    pub controller: bool,
    pub filter: bool,
    pub node: bool,
    pub allocation: bool,
}

impl Roles {
    pub const ALL: Self = Self { controller: true, filter: true, node: true, allocation: true };
    pub const NONE: Self = Self { controller: false, filter: false, node: false, allocation: false };
}

const NODES: &str = "\
NodeName=n[1-2] CPUs=16 RealMemory=64000 Gres=gpu:a100:2,gpu:h100:2
PartitionName=gpu Nodes=n[1-2] Default=YES MaxTime=2-0 State=UP
";

const GRES: &str = "\
Name=gpu Type=a100 File=@DIR@/dev/nvidia[0-1]
Name=gpu Type=h100 File=@DIR@/dev/nvidia[2-3]
";

/// Both settings keep slurmd away from the machine's cgroups: version 1 starts without touching them.
const CGROUP: &str = if crate::slurm::release::CGROUPS_CAN_BE_DISABLED {
    "CgroupPlugin=disabled\n"
} else {
    "CgroupPlugin=cgroup/v1\n"
};

const SETTINGS: &str = "\
ClusterName=sandbox
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/munge
AuthInfo=socket=@DIR@/run/munge
StateSaveLocation=@DIR@/state
SlurmdSpoolDir=@DIR@/spool/%n
SlurmctldPidFile=@DIR@/run/slurmctld.pid
SlurmdPidFile=@DIR@/run/slurmd-%n.pid
SlurmctldLogFile=@DIR@/log/slurmctld.log
SlurmdLogFile=@DIR@/log/slurmd-%n.log
PlugStackConfig=@DIR@/plugstack.conf
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,bf_interval=1
GresTypes=gpu
SlurmdParameters=config_overrides
ReturnToService=2
MessageTimeout=30
";

impl Default for Spec {
    /// Two nodes, each with two a100 and two h100, and the plugin in all its roles.
    fn default() -> Self {
        Self {
            nodes: NODES.into(),
            settings: String::new(),
            files: [("gres.conf".into(), GRES.into())].into(),
            devices: (0..4).map(|minor| format!("dev/nvidia{minor}")).collect(),
            roles: Roles::ALL,
            node_arguments: "log_dir=@DIR@/log".into(),
            shared: false,
            nobody_is_exempt: false,
            records_secrets: false,
        }
    }
}

pub(super) fn files(spec: &Spec, ports: &mut Ports, plugin_dir: &Path) -> Result<BTreeMap<String, String>> {
    let plugstack = format!("optional @DIR@/plugins/spank_gresgate.so {}\n", spec.node_arguments);
    let mut files = BTreeMap::from([
        ("nodes.conf".into(), on_loopback(&spec.nodes, ports)?),
        ("slurm.conf".into(), slurm_conf(spec, ports, plugin_dir)),
        ("cgroup.conf".into(), CGROUP.into()),
        ("plugstack.conf".into(), if spec.roles.node { plugstack } else { String::new() }),
    ]);
    files.extend(spec.files.clone());
    Ok(files)
}

fn slurm_conf(spec: &Spec, ports: &Ports, plugin_dir: &Path) -> String {
    let uid = Uid::effective();
    let user = User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name);
    let own = [
        (true, SETTINGS.to_owned()),
        (true, format!("SlurmUser={user}\nSlurmdUser={user}")),
        (true, format!("SlurmctldPort={}\nSlurmdPort={}", ports.controller, ports.any_node)),
        // Ours comes first, in case another gresgate is installed.
        (true, format!("PluginDir=@DIR@/plugins:{}", plugin_dir.display())),
        (spec.roles.controller, "JobSubmitPlugins=gresgate".to_owned()),
        (spec.roles.filter, "CliFilterPlugins=gresgate".to_owned()),
        (spec.roles.allocation, "PrEpPlugins=script,gresgate".to_owned()),
        (spec.roles.node, "PrologFlags=Alloc".to_owned()),
    ];
    let replaced = |line: &str| spec.settings.lines().any(|other| key(other).eq_ignore_ascii_case(key(line)));
    let own = own.iter().filter(|(wanted, _)| *wanted).flat_map(|(_, lines)| lines.lines());
    let lines =
        own.filter(|line| !replaced(line)).chain(spec.settings.lines().filter(|line| !line.ends_with('=')));
    lines.chain(["Include @DIR@/nodes.conf", ""]).collect::<Vec<_>>().join("\n")
}

fn key(line: &str) -> &str {
    line.split('=').next().unwrap_or_default().trim()
}

/// Gives each node its address and, in a small cluster, a port on which its own slurmd can listen.
fn on_loopback(nodes: &str, ports: &mut Ports) -> Result<String> {
    let mut text = String::new();
    for line in nodes.lines().map(str::trim) {
        text += line;
        let first = line.split_whitespace().next().and_then(|word| word.split_once('='));
        if let Some((key, names)) = first
            && key.eq_ignore_ascii_case("NodeName")
            && !names.eq_ignore_ascii_case("DEFAULT")
        {
            let count = HostList::parse(names).map_err(|error| Error::NodeList(names.into(), error))?.len();
            // Only a Slurm built with --enable-multiple-slurmd takes one address for several nodes.
            let _ = write!(text, " NodeAddr={}", vec!["127.0.0.1"; count].join(","));
            if let Some(own) = ports.for_nodes(count)? {
                let own: Vec<_> = own.iter().map(u16::to_string).collect();
                let _ = write!(text, " Port=[{}]", own.join(","));
            }
        }
        text.push('\n');
    }
    Ok(text)
}
