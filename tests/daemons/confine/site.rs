//! A cluster with several GPU types, and what it grants a job.

use std::collections::BTreeMap;

use gresgate::hostlist::HostList;

use crate::support::{Builder, Lab, Ran, Roles, wait_for, wait_until};

const NODES: &str = "\
NodeName=DEFAULT Sockets=2 CoresPerSocket=16 RealMemory=256000
NodeName=c1 Features=cpu
NodeName=h[1-2] Gres=gpu:h100:4 Features=h100,ib
NodeName=a[1-4] Gres=gpu:a100:4 Features=a100,ib
NodeName=v1 Gres=gpu:v100:2 Features=v100
NodeName=x1 Gres=gpu:h100:2,gpu:a100:2
PartitionName=DEFAULT MaxTime=2-0 DefaultTime=1:00:00
PartitionName=gpu Nodes=a[1-4],h[1-2] Default=YES
PartitionName=three Nodes=a1,v1,h[1-2]
PartitionName=cpu Nodes=c1 MaxTime=7-0 DefaultTime=2-0
PartitionName=fat Nodes=h[1-2]
PartitionName=pair Nodes=a[1-4] MaxNodes=2
PartitionName=mixed Nodes=x1
";

const GRES: &str = "\
NodeName=a[1-4] Name=gpu Type=a100 File=@DIR@/dev/nvidia[0-3]
NodeName=h[1-2] Name=gpu Type=h100 File=@DIR@/dev/nvidia[0-3]
NodeName=v1 Name=gpu Type=v100 File=@DIR@/dev/nvidia[0-1]
NodeName=x1 Name=gpu Type=h100 File=@DIR@/dev/nvidia[0-1]
NodeName=x1 Name=gpu Type=a100 File=@DIR@/dev/nvidia[2-3]
";

pub const PRESETS: &str = r#"
[[rule]]
use = "require-gpu"

[[rule]]
use = "max-gpus"
per_job = 4

[[rule]]
use = "max-per-gpu"
cpus = 8
memory = "32G"

[[rule]]
use = "restrict-gpu-type"
types = ["h100"]
groups = ["gpu-users"]
"#;

/// The limits of [`PRESETS`], in a site's own words.
pub const OWN_RULES: &str = r#"
[[rule]]
name = "no-gpu"
when = 'job.partition != "cpu" && job.gpus.min == 0'
deny = "no GPU"

[[rule]]
name = "four"
when = "job.gpus.max > 4"
deny = "too many GPUs"

[[rule]]
name = "share"
when = 'has(job.gpus) && !job.exclusive && (job.cpus > 8 * job.gpus.asked || job.memory_per_gpu > "32G")'
deny = "too much per GPU"

[[rule]]
name = "members"
when = 'job.gpus.by_type["h100"].max > 0 && !("gpu-users" in user.groups)'
deny = "not for you"
"#;

pub fn cluster(policy: &str) -> Builder {
    Lab::builder()
        .nodes(NODES)
        .file("gres.conf", GRES)
        .conf("SelectTypeParameters=CR_Core_Memory\nDefMemPerCPU=1000\nKillWait=1")
        .conf("SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=1")
        .roles(Roles { node: false, ..Roles::ALL })
        .policy(&format!("version = 1\n{policy}"))
        .slurmd(&["c1", "h1", "h2", "a1", "a2", "a3", "a4", "v1", "x1"])
}

#[derive(Debug, Default)]
pub struct Grant {
    pub partition: String,
    pub nodes: Vec<String>,
    pub by_type: BTreeMap<String, u64>,
    pub gpus: u64,
    pub cpus: u64,
    /// MB.
    pub memory: u64,
}

pub fn submit(lab: &Lab, user: &str, options: &str) -> Ran {
    lab.user(user).sbatch(&format!("--output=/dev/null --wrap='exec sleep 600' {options}"))
}

/// Waits for a job to start.
#[track_caller]
pub fn grant_of(lab: &Lab, job: u32) -> Grant {
    let shown = wait_for(&format!("job {job} to start"), || {
        let shown = lab.root().run(&format!("scontrol -d show job {job}")).succeeds();
        (shown.field("JobState").unwrap() == "RUNNING").then_some(shown)
    });
    let (partition, cpus) = (shown.field("Partition").unwrap(), shown.field("NumCPUs").unwrap());
    let mut grant = Grant { partition, cpus: cpus.parse().unwrap(), ..Grant::default() };
    for line in shown.stdout.lines().filter(|line| line.contains("CPU_IDs=")) {
        let field = |name| line.split_whitespace().find_map(|word| word.strip_prefix(name)).unwrap();
        for node in HostList::parse(field("Nodes=")).unwrap().iter() {
            grant.nodes.push(node);
            grant.memory += field("Mem=").parse::<u64>().unwrap();
            for item in field("GRES=").split("gpu:").skip(1) {
                let (name, count) = item.split('(').next().unwrap().split_once(':').unwrap();
                let count: u64 = count.parse().unwrap();
                grant.gpus += count;
                *grant.by_type.entry(name.into()).or_default() += count;
            }
        }
    }
    grant.by_type.retain(|_, count| *count > 0);
    grant
}

pub fn cancel(lab: &Lab, job: u32) {
    lab.root().run(&format!("scancel {job}")).succeeds();
    wait_until("the job to end", || lab.root().run(&format!("squeue -h -j {job}")).stdout.is_empty());
}

/// Runs a job, and ends it.
#[track_caller]
pub fn run(lab: &Lab, user: &str, options: &str) -> Grant {
    let job = submit(lab, user, options).job_id();
    let grant = grant_of(lab, job);
    cancel(lab, job);
    grant
}

impl Grant {
    /// Holds a job of bob's against the limits of [`PRESETS`].
    #[track_caller]
    pub fn lawful(self, options: &str) -> Self {
        let is_shared = self.gpus > 0 && !options.contains("--exclusive");
        let lawful = (self.gpus > 0 || self.partition == "cpu")
            && self.gpus <= 4
            && !self.by_type.contains_key("h100")
            && (!is_shared || (self.cpus <= 8 * self.gpus && self.memory <= 32_768 * self.gpus));
        assert!(lawful, "{options}: {self:?}");
        self
    }
}
