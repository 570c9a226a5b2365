use super::{has_row, occupy};
use crate::support::{Lab, wait_until};

/// Such as `n1 a100 1/2`, with the reason where there is one.
fn idle(lab: &Lab, partition: &str) -> Vec<String> {
    let rows = lab.user("bob").gresgate(&format!("idle -p {partition} --json")).succeeds().json();
    let rows = rows.as_array().unwrap().iter().map(|row| {
        let text = |key: &str| row[key].as_str().unwrap_or_default();
        let parts = ["idle", "used", "stranded", "unavailable"].map(|key| row[key].as_u64().unwrap());
        assert_eq!((text("partition"), Some(parts.iter().sum())), (partition, row["total"].as_u64()));
        format!("{} {} {}/{} {}", text("node"), text("type"), row["idle"], row["total"], text("reason"))
    });
    rows.map(|row| row.trim_end().into()).collect()
}

#[test]
fn only_gpus_that_can_be_had_are_idle() {
    let lab = Lab::builder()
        .conf("SelectTypeParameters=CR_Core_Memory\nDefMemPerCPU=100")
        .nodes(
            "NodeName=n[1-3] CPUs=4 RealMemory=1000 Gres=gpu:a100:2,gpu:h100:2\n\
             PartitionName=gpu Nodes=n[1-2] Default=YES\n\
             PartitionName=spare Nodes=n[2-3] Hidden=YES",
        )
        .slurmd(&["n1", "n2"])
        .start();
    let admin = |line: &str| drop(lab.root().run(&format!("scontrol {line}")).succeeds());
    let n2 = || idle(&lab, "gpu")[2..].to_vec();
    assert!(idle(&lab, "spare")[2].starts_with("n3 a100 0/2 not re"), "n3 has no slurmd");

    occupy(&lab, "alice", "-N2 --gpus=a100:2");
    assert_eq!(idle(&lab, "gpu"), ["n1 a100 1/2", "n1 h100 2/2", "n2 a100 1/2", "n2 h100 2/2"]);
    let table = lab.user("bob").gresgate("idle").succeeds().stdout;
    assert!(has_row(&table, "gpu a100 2 1 2 0 0 4") && !table.contains("spare"), "{table}");

    admin("update NodeName=n2 State=DRAIN Reason=test");
    assert_eq!(n2(), ["n2 a100 0/2 drained", "n2 h100 0/2 drained"]);
    admin("update NodeName=n2 State=RESUME");
    admin(
        "create reservation Reservation=later StartTime=now+1day Duration=60 Users=root Nodes=n2 Flags=IGNORE_JOBS",
    );
    wait_until("n2 to be back", || n2()[1] == "n2 h100 2/2");
    admin(
        "create reservation Reservation=held StartTime=now Duration=60 Users=root Nodes=n2 Flags=IGNORE_JOBS",
    );
    assert_eq!(n2()[1], "n2 h100 0/2 reserved");
    admin("delete Reservation=held");
    admin("delete Reservation=later");
    admin("update PartitionName=spare State=DOWN");
    assert_eq!(idle(&lab, "spare")[1], "n2 h100 0/2 partition not up");

    occupy(&lab, "alice", "-w n1 -c3");
    occupy(&lab, "alice", "-w n2 --mem=900");
    assert_eq!([&idle(&lab, "gpu")[1], &n2()[1]], ["n1 h100 0/2 no free CPU", "n2 h100 0/2 no free memory"]);
    assert!(has_row(&lab.root().gresgate("idle").stdout, "gpu h100 0 0 0 4 0 4"));

    lab.stop_node("n2");
    admin("update NodeName=n2 State=DOWN Reason=test");
    assert_eq!(n2()[1], "n2 h100 0/2 down");
    lab.root().gresgate("idle -p gpu,nowhere").exits(1).says("there is no partition nowhere");
}

#[test]
fn a_card_with_one_shard_is_taken() {
    let lab = Lab::builder()
        .conf("GresTypes=gpu,shard")
        .nodes(
            "NodeName=n1 CPUs=8 RealMemory=1000 Gres=gpu:4,shard:16\n\
             NodeName=n2 CPUs=8 RealMemory=1000\n\
             PartitionName=gpu Nodes=n1 Default=YES\n\
             PartitionName=cpu Nodes=n2\n\
             PartitionName=empty",
        )
        .file(
            "gres.conf",
            "NodeName=n1 Name=gpu File=@DIR@/dev/nvidia[0-3]\nNodeName=n1 Name=shard Count=16\n",
        )
        .file("fake_gpus.conf", "")
        .slurmd(&["n1", "n2"])
        .start();
    occupy(&lab, "alice", "--gres=shard:1");
    assert_eq!(idle(&lab, "gpu"), ["n1 gpu 3/4"]);
    occupy(&lab, "alice", "--gres=shard:4");
    // Memory is no consumable resource here, so taking all of it strands nothing.
    occupy(&lab, "alice", "--mem=1000");
    assert_eq!(idle(&lab, "gpu"), ["n1 gpu 2/4"]);

    let crc = lab.user("bob").gresgate("idle --format crc").succeeds().stdout;
    for row in ["1 nodes w/ 2 idle GPUs", "1 nodes w/ 8 idle cores", "No idle resources"] {
        assert!(has_row(&crc, row), "{crc}");
    }
    lab.user("bob").gresgate("idle --format crc --cores -p gpu empty").says("   1 nodes w/   5 idle cores ");
}

#[test]
fn a_cluster_that_cannot_be_asked_gets_a_clear_error() {
    let lab = Lab::builder().conf("MessageTimeout=2").create();
    lab.root().gresgate("idle").exits(1).says("cannot get the nodes from slurmctld: Unable to contact");
    lab.root().gresgate("idle -M other").exits(1).says("slurmdbd, which slurm.conf does not use");
    lab.write("slurm.conf", &(lab.read("slurm.conf") + "NoSuchKey=1\n"));
    lab.root().gresgate("jobs").exits(1).says("NoSuchKey").says("cannot use this slurm.conf");
    std::fs::remove_file(lab.path("slurm.conf")).unwrap();
    lab.root().gresgate("jobs").exits(1).says("slurm.conf, which SLURM_CONF names: No such file");
}
