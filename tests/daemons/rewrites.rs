//! Every field that a rule can rewrite, as Slurm then shows the job.

use crate::support::{Lab, project_file};

const EXCLUSIVE: (&str, &str) =
    if cfg!(slurm_since = "26.05") { ("Exclusive", "NODE") } else { ("OverSubscribe", "NO") };

/// A rewrite, the options of the job, a field of `scontrol show job`, and how its value ends.
const CASES: &[(&str, &str, &str, &str)] = &[
    ("set.gpus = 3", "--gres=gpu:1", "TresPerJob", "gpu:3"),
    ("clamp.gpus_per_node.max = 1", "--gres=gpu:h100:2", "TresPerNode", "gpu:h100:1"),
    ("rename.gpu_type = { old = 'a100' }", "--gpus=old:2", "TresPerJob", "gpu:a100:2"),
    ("add.gres = 'scratch:10'", "--gres=gpu:1", "TresPerNode", "scratch:10"),
    ("remove.gres = 'scratch'", "--gres=gpu:1,scratch:5", "TresPerNode", "gpu:1"),
    ("set.nodes = 2", "-n4", "NumNodes", "2"),
    ("clamp.tasks.max = 3", "-n8", "NumTasks", "3"),
    ("set.cpus = 5", "", "NumCPUs", "5"),
    ("default.cpus_per_task = 4", "-n2", "NumCPUs", "8"),
    ("set.cpus_per_node = 6", "", "MinCPUsNode", "6"),
    ("set.cpus_per_gpu = 3", "--gpus=2", "CpusPerTres", "gpu:3"),
    ("set.memory_per_node = '2G'", "--mem-per-cpu=1G", "MinMemoryNode", "2G"),
    ("set.memory_per_cpu = '3G'", "--mem=1G", "MinMemoryCPU", "3G"),
    ("set.memory_per_gpu = '1000M'", "--gpus=1 --mem=1G", "MemPerTres", "gpu:1000"),
    ("clamp.time_limit.max = '20'", "-t 60 --time-min=30", "TimeMin", "00:20:00"),
    ("default.time_min = '10'", "-t 60", "TimeMin", "00:10:00"),
    ("set.exclusive = true", "", EXCLUSIVE.0, EXCLUSIVE.1),
    ("add.partitions = 'other'", "", "Partition", "gpu,other"),
    ("set.account = 'Lab'", "-A mine", "Account", "lab"),
    ("default.reservation = 'night'", "", "Reservation", "night"),
    ("add.constraint = 'ib'", "-C 'big|small'", "Features", "(big|small)&ib"),
    ("default.prefer = 'big'", "", "Prefer", "big"),
    ("add.licenses = 'cuda:2'", "-L cuda", "Licenses", "cuda:2"),
    ("remove.required_nodes = 'n1'", "-w n[1-2] -N1-2 -n2", "ReqNodeList", "n2"),
    ("add.excluded_nodes = 'n2'", "", "ExcNodeList", "n2"),
    ("set.name = 'renamed'", "", "JobName", "renamed"),
    ("set.comment = '%s{job.tasks}'", "-n2", "Comment", "%s2"),
    ("clamp.nice.min = 50", "--nice=1", "Nice", "50"),
    ("set.requeue = false", "--requeue", "Requeue", "0"),
];

/// Slurm keeps these only with accounting, and `accounting.rs` rewrites them.
const WITH_ACCOUNTING: [&str; 2] = ["qos", "wckey"];

#[test]
fn slurm_takes_each_rewrite() {
    let rule = |(at, case): (usize, &(&str, _, _, _))| {
        format!("[[rule]]\nname = 'r{at}'\nwhen = 'job.name == \"j{at}\"'\n{}\n", case.0)
    };
    let nodes =
        "NodeName=n[1-2] CPUs=16 RealMemory=64000 Features=ib,big,small Gres=gpu:a100:2,gpu:h100:2,scratch:99
        PartitionName=gpu Nodes=n[1-2] Default=YES
        PartitionName=other Nodes=n[1-2]";
    let policy =
        CASES.iter().enumerate().map(rule).fold("version = 1\n".to_owned(), |text, rule| text + &rule);
    let lab =
        Lab::builder().nodes(nodes).conf("GresTypes=gpu,scratch\nLicenses=cuda:9").policy(&policy).start();
    let reserve = "ReservationName=night StartTime=now+1days Duration=60 Nodes=n1 Users=alice";
    lab.root().run(&format!("scontrol create {reserve}")).succeeds();

    for (at, &(rewrite, options, field, value)) in CASES.iter().enumerate() {
        let shown = |name: &str| {
            let job = lab.user("alice").sbatch(&format!("-H -J {name} {options} --wrap=true"));
            job.ok().then(|| lab.job_field(job.job_id(), field)).flatten().unwrap_or_default()
        };
        let (without, with) = (shown("plain"), shown(&format!("j{at}")));
        assert!(with.ends_with(value) && with != without, "{rewrite}: {field} is {with}, and else {without}");
    }
}

#[test]
fn the_cases_cover_every_field() {
    let schema: serde_json::Value = serde_json::from_str(&project_file("gresgate.schema.json")).unwrap();
    let fields = schema
        .pointer("/properties/rule/items/properties/set/properties")
        .and_then(|fields| fields.as_object())
        .unwrap();
    for field in fields.keys().filter(|field| !WITH_ACCOUNTING.contains(&field.as_str())) {
        assert!(CASES.iter().any(|case| case.0.split(['.', ' ']).nth(1) == Some(field)), "{field}");
    }
}
