//! A sandbox in the image of a site.
//!
//! Only what bears on a job's size and place is copied. So the site's addresses, programs, plugins,
//! accounting and state stay out, as do its limits on who may submit.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use super::{Roles, Spec};
use crate::cluster::{Cluster, PARTITION_FLAGS, Text};
use crate::conf::{Conf, Pair};
use crate::gres;
use crate::hostlist::{self, HostList};
use crate::job::Resource;
use crate::slurm::query::Node;

const SETTINGS: &str = "ClusterName GresTypes Licenses SelectType SelectTypeParameters \
    DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode MaxMemPerCPU MaxMemPerNode \
    AllowSpecResourcesUsage EnforcePartLimits JobRequeue MaxArraySize MaxNodeCount MaxTasksPerNode";

const NODE: &str = "Boards Sockets SocketsPerBoard CoresPerSocket ThreadsPerCore CPUs Procs \
    CoreSpecCount CpuSpecList MemSpecLimit RealMemory TmpDisk Gres Feature Features Weight";

const NODE_SET: &str = "Feature Nodes";

const PARTITION: &str = "Nodes Default State Alternate SelectTypeParameters \
    DefaultTime MaxTime MinNodes MaxNodes MaxCPUsPerNode MaxCPUsPerSocket \
    DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode MaxMemPerCPU MaxMemPerNode \
    OverSubscribe Shared Exclusive ExclusiveUser PriorityJobFactor PriorityTier";

impl Spec {
    /// A controller with the nodes and partitions of `site`, for jobs that never run.
    pub fn like(site: &Conf) -> Self {
        let mut nodes = String::new();
        for node in site.nodes() {
            let _ = write!(nodes, "NodeName={}{}", node.name, copied(node.pairs(), NODE));
            let future = node.get("State").is_some_and(|state| state.eq_ignore_ascii_case("FUTURE"));
            nodes += if future { " State=FUTURE\n" } else { "\n" };
        }
        for set in site.lines_of("NodeSet") {
            let name = set.get("NodeSet").unwrap_or_default();
            let _ = writeln!(nodes, "NodeSet={name}{}", copied(set.pairs.iter(), NODE_SET));
        }
        for partition in site.partitions() {
            let _ =
                writeln!(nodes, "PartitionName={}{}", partition.name, copied(partition.pairs(), PARTITION));
        }
        let settings = SETTINGS.split(' ').filter_map(|key| Some(format!("{key}={}\n", site.get(key)?)));
        // The sandbox's own parameters might not suit the site's plugin.
        let is_linear = site.get("SelectType").is_some_and(|plugin| plugin.ends_with("linear"));
        let no_parameters = is_linear.then(|| "SelectTypeParameters=\n".to_owned());
        Self {
            nodes,
            settings: settings.chain(no_parameters).collect(),
            files: BTreeMap::new(),
            devices: Vec::new(),
            roles: Roles { node: false, allocation: false, ..Roles::ALL },
            ..Self::default()
        }
    }

    /// Adds those of a running controller's `nodes` that are not in the files of `site`.
    pub(crate) fn add_nodes(&mut self, site: &Conf, nodes: &[Node]) {
        let lists = site.nodes().filter_map(|node| HostList::parse(node.name).ok());
        let known: HashSet<_> = lists.flat_map(|list| Vec::from_iter(list.iter())).collect();
        let mut alike = BTreeMap::<String, Vec<&str>>::new();
        for node in nodes.iter().filter(|node| !known.contains(node.name.as_str())) {
            alike.entry(hardware(node)).or_default().push(&node.name);
        }
        let lines =
            alike.iter().map(|(hardware, names)| format!("NodeName={} {hardware}\n", hostlist::fold(names)));
        // Before any `NodeName=DEFAULT`, which does not hold for them.
        self.nodes.insert_str(0, &String::from_iter(lines));
    }
}

/// Gives the sandbox's `cluster` those settings of the site's partitions that the sandbox leaves out.
pub fn restore_access(cluster: &mut Cluster, site: &Conf) {
    for line in site.partitions() {
        let Some(partition) = cluster.partitions.iter_mut().find(|each| each.name == line.name) else {
            continue;
        };
        let text = |key| {
            Text::from(line.get(key).filter(|value| !value.eq_ignore_ascii_case("ALL")).unwrap_or_default())
        };
        let names = |list: Text| list.split_terminator(',').map(Text::from).collect();
        let lower_case = |key| names(text(key).to_ascii_lowercase());
        partition.qos = Some(text("QOS").to_ascii_lowercase()).filter(|qos| !qos.is_empty());
        let settings = partition.settings.get_or_insert_default();
        settings.allow_groups = names(text("AllowGroups"));
        [settings.allow_accounts, settings.deny_accounts, settings.allow_qos, settings.deny_qos] =
            ["AllowAccounts", "DenyAccounts", "AllowQos", "DenyQos"].map(lower_case);
        (settings.allow_alloc_nodes, settings.billing_weights) =
            (text("AllocNodes"), text("TRESBillingWeights"));
        settings.flags = PARTITION_FLAGS
            .iter()
            .filter(|flag| text(flag).eq_ignore_ascii_case("YES"))
            .map(|&flag| flag.into())
            .collect();
    }
}

/// A node as slurm.conf would describe it.
fn hardware(node: &Node) -> String {
    let threads = node.threads.max(1);
    // Cores that are set aside may leave the sockets unequal.
    let sockets = Some(node.sockets)
        .filter(|&sockets| sockets > 0 && node.cpus.is_multiple_of(sockets * threads))
        .unwrap_or(1);
    let cores = (node.cpus / sockets / threads).max(1);
    let gres = gres::items(&node.gres)
        .flatten()
        .map(|item| Resource::new(item.name, item.model, item.count).to_string());
    let lists = [("Gres", Vec::from_iter(gres).join(",")), ("Features", node.features.to_string())];
    let lists =
        lists.iter().filter(|(_, list)| !list.is_empty()).map(|(key, list)| format!(" {key}=\"{list}\""));
    let memory = node.memory.max(1);
    format!(
        "Sockets={sockets} CoresPerSocket={cores} ThreadsPerCore={threads} RealMemory={memory}{}",
        String::from_iter(lists)
    )
}

fn copied<'a>(pairs: impl Iterator<Item = &'a Pair>, keys: &str) -> String {
    let wanted = pairs.filter(|pair| keys.split(' ').any(|key| pair.is(key)));
    wanted.map(|pair| format!(" {}=\"{}\"", pair.key, pair.value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_programs_and_access_lists_stay_behind() {
        let site = "SlurmctldHost=head\nPrologSlurmctld=/bin/x\nJobSubmitPlugins=lua\ndefmempercpu=100\n\
                    NodeName=DEFAULT CPUs=8 Port=7\nNodeName=g[1-2] NodeAddr=10.0.0.[1-2] Gres=gpu:2 State=CLOUD\n\
                    NodeSet=fast Feature=f\nPartitionName=p Nodes=fast AllowGroups=staff QOS=q MaxTime=1-0\n";
        let spec = Spec::like(&Conf::read_with("slurm.conf".as_ref(), &|_| Ok(site.into())).unwrap());
        assert_eq!(spec.settings, "DefMemPerCPU=100\n");
        assert_eq!(
            spec.nodes,
            "NodeName=g[1-2] Gres=\"gpu:2\" CPUs=\"8\"\nNodeSet=fast Feature=\"f\"\n\
             PartitionName=p Nodes=\"fast\" MaxTime=\"1-0\"\n"
        );
    }
}
