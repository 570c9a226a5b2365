//! Jobs are judged on the partitions and nodes as they are, and the log follows them cheaply.

use std::fs;

use crate::decisions::assert_replay_changes_nothing;
use crate::support::{DECISIONS, Lab, Roles, wait_until};

pub const TELLS: &str =
    "version = 1\n[[rule]]\nname = 'tell'\nwarn = 'sees {job.partition}:{job.gpus.max}.'\n";

/// So many nodes that are all unlike, with 4 GPUs in the partition `four`, and `few` with 3 in `three`.
pub fn unlike_nodes(count: usize) -> crate::support::Builder {
    let node = |number| format!("NodeName=n{number} CPUs=16 RealMemory={} Gres=gpu:4\n", 64000 + number);
    let nodes = (1..=count).map(node).collect::<String>()
        + &format!("NodeName=few CPUs=16 Gres=gpu:3\nPartitionName=four Nodes=n[1-{count}] Default=YES\n")
        + "PartitionName=three Nodes=few";
    let roles = Roles { controller: true, ..Roles::NONE };
    Lab::builder().nodes(&nodes).file("gres.conf", "").roles(roles).policy(TELLS)
}

pub fn sees(lab: &Lab, options: &str, expected: &str) -> bool {
    lab.user("bob").sbatch(&format!("--hold --exclusive {options}")).succeeds().stderr.contains(expected)
}

fn change(lab: &Lab, words: &str) {
    lab.root().run(&format!("scontrol {words}")).succeeds();
}

/// With these many nodes, reading them is no small cost. Most of the changes share a second with another.
#[test]
fn each_change_to_partitions_counts_for_the_very_next_job() {
    let lab = unlike_nodes(1000).start();
    change(&lab, "create PartitionName=moving Nodes=few");
    for round in 0..10 {
        for (partition, node, gpus) in [("three", "few", 3), ("four", "n1", 4)] {
            change(&lab, &format!("update PartitionName={partition} Default=YES"));
            assert!(sees(&lab, "", &format!("sees {partition}:{gpus}.")), "round {round}");
            change(&lab, &format!("update PartitionName=moving Nodes={node}"));
            assert!(sees(&lab, "-p moving", &format!("sees moving:{gpus}.")), "round {round}");
        }
    }
    assert_replay_changes_nothing(&lab);
}

#[test]
fn a_node_that_comes_or_goes_costs_the_log_little() {
    let lab = unlike_nodes(500)
        .conf("MaxNodeCount=600")
        .policy(&TELLS.replace("job.gpus.max", "partition.cpus_per_node"))
        .start();
    change(&lab, "create PartitionName=all Nodes=ALL");
    // How long the record is of the first job that sees so many CPUs on a node.
    let bytes_to_see = |cpus: u32| {
        let (expected, earlier) = (format!("sees all:{cpus}."), lab.records(DECISIONS).len());
        wait_until("the change", || sees(&lab, "-p all", &expected));
        let first =
            || lab.read(DECISIONS).lines().skip(earlier).find(|line| line.contains(&expected)).map(str::len);
        wait_until("its record", || first().is_some());
        first().unwrap()
    };
    let small = |cpus| {
        let bytes = bytes_to_see(cpus);
        assert!(bytes < 2000, "{bytes} bytes");
    };
    assert!(bytes_to_see(16) > 30_000);
    change(&lab, "create NodeName=new CPUs=32 State=CLOUD");
    small(32);
    change(&lab, "delete NodeName=new");
    small(16);

    // A new process goes on where the last one ended.
    lab.stop_controller();
    lab.write(
        "nodes.conf",
        &(lab.read("nodes.conf").replace("few CPUs=16", "few CPUs=24") + "\nPartitionName=all Nodes=ALL\n"),
    );
    lab.start_controller();
    small(24);

    lab.stop_controller();
    fs::remove_dir_all(lab.path("log/gresgate/clusters")).unwrap();
    let replayed = lab
        .root()
        .gresgate(&format!("replay --policy @DIR@/gresgate.toml @DIR@/{DECISIONS} --json"))
        .succeeds();
    assert_eq!((&replayed.json()["total"], &*replayed.stderr), (&lab.records(DECISIONS).len().into(), ""));
}
