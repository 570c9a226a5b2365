//! What a rule reads of a request and of the site, in a real slurmctld.

use crate::support::{DECISIONS, Lab};

/// sbatch's options, an expression, and what it gives with them.
const CASES: &[(&str, &str, &str)] = &[
    ("--mail-user=a@b", "job.mail_user", "a@b"),
    ("--mail-type=END,TIME_LIMIT_90", "job.mail_type", "END,TIME_LIMIT_90"),
    ("-o /o%j -e /e -i /dev/zero", "[job.std_out, job.std_err, job.std_in]", "/o%j,/e,/dev/zero"),
    ("--threads-per-core=1", "[job.threads_per_core, job.cores_per_socket]", "1,0"),
    ("--ntasks-per-core=2", "job.ntasks_per_core", "2"),
    ("--begin=now+1000", "(job.begin_time - now.seconds + 50) / 100", "10"),
    ("--container=/c", "job.container", "/c"),
    ("--tmp=2G", "job.pn_min_tmp_disk", "2G"),
    ("--switches=2@1", "[job.req_switch, job.wait4switch]", "2,60"),
    ("--hold", "job.held", "true"),
    ("--thread-spec=2", "[job.thread_spec, job.core_spec]", "2,0"),
    ("--gpus=1 --gres-flags=enforce-binding", "job.bitflags", "GRES_ENFORCE_BIND"),
    ("-a 1-5%2", "job.array_inx", "1-5%2"),
    ("--contiguous", "job.contiguous", "true"),
    (
        "",
        "has(job.mail_type) || has(job.std_out) || has(job.std_in) || has(job.begin_time) || job.held",
        "false",
    ),
    ("", "job.alloc_node.size() > 0 && user.gid > 0", "true"),
    ("", "user.partitions.sort()", "gpu,own"),
    ("-p own", "[partition.allow_groups[0], partition.state_up, partition.flags[0]]", "alice,DOWN,LLN"),
    ("-p own", "[partition.max_nodes, partition.total_cpus, partition.priority_tier]", "1,32,7"),
    ("", "cluster.reservations['night'].users + [string(cluster.reservations['night'].node_cnt)]", "alice,1"),
];

const NODES: &str = "NodeName=n[1-2] CPUs=16 RealMemory=64000 Gres=gpu:a100:2,gpu:h100:2
    PartitionName=gpu Nodes=n[1-2] Default=YES
    PartitionName=own Nodes=n[1-2] AllowGroups=alice State=DOWN MaxNodes=1 LLN=YES PriorityTier=7
    PartitionName=foreign Nodes=n[1-2] AllowGroups=bob
    PartitionName=closed Nodes=n[1-2] State=DRAIN
    PartitionName=roots Nodes=n[1-2] RootOnly=YES";

#[test]
fn each_field_reads_as_it_was_given_and_again_from_the_record() {
    let rule = |(at, case): (usize, &(_, &str, _))| {
        format!("[[rule]]\nname = 'r{at}'\nwhen = 'job.name == \"j{at}\"'\ndeny = \"<{{{}}}>\"\n", case.1)
    };
    let policy =
        CASES.iter().enumerate().map(rule).fold("version = 1\n".to_owned(), |text, rule| text + &rule);
    let lab = Lab::builder().nodes(NODES).policy(&policy).conf("AllowSpecResourcesUsage=1").start();
    lab.root()
        .run("scontrol create ReservationName=night StartTime=now+1days Duration=60 Nodes=n1 Users=alice")
        .succeeds();
    for (at, (options, _, value)) in CASES.iter().enumerate() {
        lab.user("alice")
            .sbatch(&format!("-J j{at} {options} --wrap=true"))
            .fails()
            .says(&format!("<{value}>"));
    }
    lab.wait_record(DECISIONS, |record| record["job"]["name"] == format!("j{}", CASES.len() - 1));
    let replayed = lab
        .root()
        .gresgate(&format!("replay --json --policy {}", lab.path("gresgate.toml").display()))
        .json();
    assert_eq!([&replayed["changed"], &replayed["undecided"]], [0, 0]);
}
