//! What a QOS, an operator or a federation changes.

use super::site::{clear, cluster, grant_of, run, submit};
use crate::support::{Accounting, Builder, DECISIONS, Lab, wait_until};

fn sacctmgr(lab: &Lab, changes: &[&str]) {
    changes.iter().for_each(|change| drop(lab.root().run(&format!("sacctmgr -i {change}")).succeeds()));
}

#[test]
fn a_job_has_the_time_and_the_nodes_that_its_qos_gives_it() {
    let mut accounting = Accounting::new();
    let lab = cluster(
        "NodeName=h[1-2] Gres=gpu:h100:4
         PartitionName=gpu Nodes=h[1-2] Default=YES MaxTime=2-0
         PartitionName=short Nodes=h[1-2] MaxTime=12:00:00 MaxNodes=1
         PartitionName=capped Nodes=h[1-2] MaxTime=2-0 QOS=brief",
    );
    let lab = lab.conf(&accounting.conf("@DIR@")).conf("AccountingStorageEnforce=limits,qos").create();
    accounting.start(&lab);
    sacctmgr(
        &lab,
        &[
            "add cluster sandbox",
            "add qos long MaxWall=10-0 Flags=PartitionTimeLimit",
            "add qos brief MaxWall=4:00:00",
            "add qos wide Flags=PartitionMaxNodes",
            "add account lab,class",
            "add user alice account=lab qos=normal,long,brief,wide defaultqos=normal adminlevel=operator",
            "add user alice account=class MaxWall=3:00:00",
        ],
    );
    lab.start_controller();
    ["h1", "h2"].iter().for_each(|node| lab.start_node(node));

    submit(&lab, "alice", "-A lab --gpus=1").fails().says("for 2-00:00:00");
    submit(&lab, "alice", "-A lab --gpus=1 -p short --qos=long").fails().says("for 10-00:00:00");
    for (options, hours) in
        [("-A lab -p short", 12), ("-A lab --qos=brief", 4), ("-A lab -p capped", 4), ("-A class", 3)]
    {
        assert_eq!(run(&lab, "alice", &format!("--gpus=1 {options}")).minutes, hours * 60, "{options}");
    }
    let record = lab.wait_record(DECISIONS, |record| record["job"]["qos"] == "long");
    assert_eq!(record["owner"]["limits"][0]["time"]["minutes"], 14_400);

    submit(&lab, "alice", "-A lab -p short --qos=wide --gres=gpu:4 -n2").fails().says("could get 8 GPUs");
    assert_eq!(run(&lab, "alice", "-A lab -p short --gres=gpu:4 -n2").all_gpus(), 4);

    let job = submit(&lab, "alice", "-A lab --gpus=1 -t 60").job_id();
    grant_of(&lab, job);
    let update = |words| lab.user("alice").run(&format!("scontrol update JobId={job} {words}"));
    update("TimeLimit=2-0").fails();
    update("EndTime=now+2days").fails();
    assert_eq!(grant_of(&lab, job).minutes, 60);
    update("EndTime=now+20hours").succeeds();
    assert!((1200..1210).contains(&grant_of(&lab, job).minutes));
}

#[test]
fn a_job_from_another_cluster_of_a_federation_is_judged() {
    let site = |node: &str, gres: &str| -> Builder {
        cluster(&format!(
            "NodeName={node} Gres={gres}\nPartitionName=gpu Nodes={node} Default=YES MaxTime=60"
        ))
    };
    let mut accounting = Accounting::new();
    let near = site("a1", "gpu:a100:4").conf(&accounting.conf("@DIR@")).create();
    accounting.start(&near);
    let far = site("h1", "gpu:h100:4").conf(&accounting.conf(near.path("").to_str().unwrap()));
    let far = far.conf("ClusterName=far").create();
    sacctmgr(&near, &["add cluster sandbox", "add cluster far"]);
    for (lab, node, name) in [(&near, "a1", "sandbox"), (&far, "h1", "far")] {
        lab.start_controller();
        lab.start_node(node);
        wait_until("the cluster to register", || near.root().gresgate(&format!("idle -M {name}")).ok());
    }
    sacctmgr(&near, &["add federation both clusters=sandbox,far"]);
    for lab in [&near, &far] {
        wait_until("the federation to form", || {
            lab.root()
                .run("scontrol show federation")
                .stdout
                .contains("PersistConnSend/Recv:Yes/Yes Synced:Yes")
        });
    }
    let blocker = submit(&near, "root", "--clusters=sandbox --gpus=4").succeeds();
    let blocker: u32 = blocker.stdout.split(';').next().unwrap().trim().parse().unwrap();
    grant_of(&near, blocker);

    let bobs = submit(&near, "bob", "--gpus=1").job_id();
    far.wait_record(DECISIONS, |record| record["job"]["uid"] == 2002 && record["outcome"] == "reject");
    let alices = submit(&near, "alice", "--gpus=1").job_id();
    wait_until("alice's job to arrive", || {
        far.root().run(&format!("scontrol --local show job {alices}")).ok()
    });
    assert_eq!(grant_of(&far, alices).gpus["h100"], 1);
    near.root().run(&format!("scancel {blocker}")).succeeds();
    assert_eq!(grant_of(&near, bobs).gpus["a100"], 1);
    clear(&far);
}
