//! The records agree with what Slurm shows.

use serde_json::json;

use super::site::*;
use crate::support::{ALLOCATIONS, Accounting, wait_until};

const NODES: &str = "\
NodeName=n[1-2] Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=64000 Gres=gpu:a100:2,gpu:h100:2,shard:8
PartitionName=gpu Nodes=n[1-2] Default=YES MaxTime=2-0 State=UP
";

const GRES: &str = "\
Name=gpu Type=a100 File=@DIR@/dev/nvidia[0-1]
Name=gpu Type=h100 File=@DIR@/dev/nvidia[2-3]
Name=shard Count=8
";

#[test]
fn a_start_has_what_the_job_holds_on_each_node() {
    let conf = "SelectTypeParameters=CR_Core_Memory\nGresTypes=gpu,shard";
    let lab = builder(ALONE).nodes(NODES).file("gres.conf", GRES).conf(conf).start();
    let both = json!({"a100": 2, "h100": 2});
    for (request, granted, nodes) in [
        ("-w n1 -c3 --mem=1G", json!({}), json!([{"names": "n1", "count": 1, "cpus": 4, "memory": 1024}])),
        (
            "-N2 --exclusive --mem=0",
            json!({"a100": 4, "h100": 4}),
            json!([{"names": "n[1-2]", "count": 2, "gpus": both, "cpus": 16, "memory": 64000}]),
        ),
        (
            "-w n2 --gres=gpu:h100:2 -c2 --threads-per-core=1 --mem-per-gpu=100",
            json!({"h100": 2}),
            json!([{"names": "n2", "count": 1, "gpus": {"h100": 2}, "cpus": 4, "memory": 200}]),
        ),
    ] {
        let job = submit(&lab, "alice", &format!("-t 5 -J name {request}"));
        let (start, end) = (record(&lab, "start", job), record(&lab, "end", job));
        assert_eq!(
            [&start["granted"], &end["granted"], &start["nodes"]],
            [&granted, &granted, &nodes],
            "{request}"
        );
        let fields = ["user", "uid", "group", "partition", "name", "time_limit", "restarts", "breaches"];
        let expected = json!(["alice", 2001, "alice", "gpu", "name", {"minutes": 5}, 0, []]);
        assert_eq!(json!(fields.map(|field| &start[field])), expected);
        assert_eq!(
            [&end["started"], &end["state"], &end["suspended"]],
            [&start["time"], &json!("COMPLETED"), &json!(0)]
        );
    }

    let start = record(&lab, "start", submit(&lab, "bob", "--gres=shard:2 --mem=1G"));
    let shards = start["nodes"][0]["shards"].as_object().unwrap_or_else(|| panic!("{start}"));
    assert!(start["granted"] == json!({}) && shards.values().eq([&json!(2)]), "{start}");

    let uneven = submit(&lab, "bob", "-N2 -n3 -c4 --gpus-per-task=a100:1 --mem-per-cpu=100");
    let start = record(&lab, "start", uneven);
    let details = lab.root().run(&format!("scontrol -d show job {uneven}")).stdout;
    assert_eq!(start["nodes"].as_array().unwrap().len(), 2, "{start}");
    for node in start["nodes"].as_array().unwrap() {
        let line = details
            .lines()
            .find(|line| line.contains(&format!(" Nodes={} ", node["names"].as_str().unwrap())));
        assert!(line.unwrap().contains(&format!("Mem={} ", node["memory"])), "{start}{details}");
        assert_eq!(node["cpus"], 4 * node["gpus"]["a100"].as_u64().unwrap());
    }
}

#[test]
fn a_shard_counts_as_a_use_of_its_card() {
    let policy = "version = 1\non_breach = 'hold'\n[[rule]]\nuse = 'restrict-gpu-type'\ntypes = ['h100']\nusers = ['alice']";
    let nodes = "NodeName=n1 CPUs=4 Gres=gpu:h100:2,shard:8\nNodeName=n2 CPUs=4 Gres=gpu:a100:2,shard:8\n\
                 PartitionName=gpu Nodes=n[1-2] Default=YES";
    let gres = GRES
        .replace("Name=gpu Type=a", "NodeName=n2 Name=gpu Type=a")
        .replace("Name=gpu Type=h", "NodeName=n1 Name=gpu Type=h");
    let lab = builder(ALONE).nodes(nodes).file("gres.conf", &gres).conf("GresTypes=gpu,shard").start();
    put_in_force(&lab, policy);
    lab.wait_log("slurmctld", "registered with GRES");
    assert!(!is_held(&lab, submit(&lab, "bob", "-w n2 --gres=shard:1")));
    let job = submit(&lab, "bob", "-w n1 --gres=shard:1");
    assert_eq!(record(&lab, "start", job)["nodes"][0]["shards"], json!({"h100": 1}));
    assert!(is_held(&lab, job));
}

#[test]
fn an_end_has_the_time_suspended_and_the_nodes_kept() {
    let lab = builder(ALONE).start();
    let sleeper = |options: &str| {
        let job = lab
            .user("bob")
            .sbatch(&format!("{options} --wrap 'touch ran.$SLURM_JOB_ID; sleep 600'"))
            .job_id();
        wait_until("the job to run", || has_run(&lab, job));
        job
    };
    let (shrunk, requeued) = (sleeper("-N2 --gres=gpu:a100:1"), sleeper("--gres=gpu:h100:1"));
    let scontrol = |words: String| lab.root().run(&format!("scontrol {words}")).succeeds();
    scontrol(format!("update JobId={shrunk} NodeList=n1"));
    scontrol(format!("suspend {shrunk},{requeued}"));
    std::thread::sleep(std::time::Duration::from_secs(2));
    scontrol(format!("resume {shrunk},{requeued}"));
    scontrol(format!("requeue {requeued}"));
    lab.root().run(&format!("scancel {shrunk}")).succeeds();

    let end = record(&lab, "end", shrunk);
    assert_eq!([&end["state"], &end["resized"]["nodes"]], ["CANCELLED", "n1"], "{end}");
    let second =
        |time: &serde_json::Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    let ran = second(&end["time"]) - second(&end["started"]) - end["suspended"].as_i64().unwrap();
    assert_eq!(
        lab.job_field(shrunk, "RunTime").unwrap(),
        format!("00:{:02}:{:02}", ran / 60, ran % 60),
        "{end}"
    );
    assert!(end["suspended"].as_u64() >= Some(2), "{end}");

    let (start, end) = (record(&lab, "start", requeued), record(&lab, "end", requeued));
    assert!(second(&end["time"]) - second(&start["time"]) - end["ran"].as_i64().unwrap() >= 2, "{end}");
    assert_eq!(lab.records(ALLOCATIONS).len(), 4);
}

#[test]
fn explain_finds_a_job_that_slurm_has_forgotten() {
    let lab = builder(BOTH).start();
    let jobs = ["a100", "h100"].map(|name| (name, submit(&lab, "bob", &format!("--gres=gpu:{name}:1"))));
    jobs.iter().for_each(|&(_, job)| drop(record(&lab, "end", job)));
    lab.stop_controller();
    lab.root().run("sh -c 'rm @DIR@/state/job_state*'").succeeds();
    lab.start_controller();
    for (name, job) in jobs {
        let explained = lab.root().gresgate(&format!("explain --json --job {job}")).succeeds().json();
        assert_eq!(explained.as_array().unwrap().len(), 1, "{explained}");
        assert!(explained[0]["components"][0]["request"].as_str().unwrap().contains(name), "{explained}");
        assert_eq!(explained[0]["allocations"][0]["granted"], json!({name: 1}));
    }
}

#[test]
fn the_rules_and_the_record_have_the_account_and_qos_from_slurmdbd() {
    let policy = "version = 1\non_breach = 'hold'\n[[rule]]\nname = 'x'\ndeny = 'no'\n\
                  when = 'job.account == \"lab\" && job.qos == \"normal\" && job.gpus.max > 1'";
    let mut accounting = Accounting::new();
    let lab = builder(ALONE).conf(&accounting.conf("@DIR@")).policy(policy).create();
    accounting.start(&lab);
    for entity in ["cluster sandbox", "account lab", "user bob account=lab"] {
        lab.root().run(&format!("sacctmgr -i add {entity}")).succeeds();
    }
    lab.start_controller();
    lab.start_node("n1");
    for gpus in [1, 2] {
        let job = submit(&lab, "bob", &format!("-w n1 --gres=gpu:{gpus}"));
        assert_eq!(is_held(&lab, job), gpus == 2);
        let start = record(&lab, "start", job);
        assert_eq!([&start["account"], &start["qos"]], ["lab", "normal"]);
        record(&lab, "end", job);
    }
}
