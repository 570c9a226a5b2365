use serde_json::{Value, json};

use super::{has_row, occupy};
use crate::support::{Lab, Roles};

fn job(lab: &Lab, id: u32) -> Value {
    let jobs = lab.root().gresgate("jobs --json").succeeds().json();
    jobs.as_array().unwrap().iter().find(|job| job["job_id"] == id).unwrap().clone()
}

#[test]
fn running_jobs_show_their_grants_however_they_asked() {
    let lab = Lab::builder().slurmd(&["n1", "n2"]).start();
    let whole = occupy(&lab, "bob", "--exclusive -w n2");
    assert_eq!(job(&lab, whole)["by_type"], json!({"a100": 2, "h100": 2}));
    lab.root().run(&format!("scancel {whole}")).succeeds();

    let wide = occupy(&lab, "alice", "-N2 --gpus=a100:3 -A lab");
    let by_task = occupy(&lab, "bob", "-w n1 -n2 --gpus-per-task=h100:1 -A lab -J 'a\x1b[2J\nb'");
    let plain = occupy(&lab, "bob", "");
    // What was granted outlasts the controller's memory of the request.
    lab.stop_controller();
    lab.start_controller();

    let wide = job(&lab, wide);
    assert_eq!((&wide["gpus"], &wide["nodes"]), (&json!(3), &json!(["n1", "n2"])));
    let mut each = ["n1", "n2"].map(|node| wide["by_node"][node]["by_type"]["a100"].as_u64().unwrap());
    each.sort_unstable();
    assert_eq!(each, [1, 2]);
    assert_eq!(job(&lab, by_task)["by_node"], json!({"n1": {"gpus": 2, "by_type": {"h100": 2}}}));
    assert_eq!(job(&lab, plain)["gpus"], 0);

    let table = lab.user("bob").gresgate("jobs").succeeds().stdout;
    let row = format!("{by_task} bob gpu a\\u{{1b}}[2J\\nb RUNNING 2 1 of 1 n1=h100:2");
    for row in [&row, "alice 1 3 0 0 a100:3", "bob 2 2 0 0 h100:2", "lab 2 5 0 0 a100:3,h100:2"] {
        assert!(has_row(&table, row), "{row}\n{table}");
    }
    let totals = lab.root().gresgate("jobs -u bob -p gpu --by user --json").succeeds().json();
    assert_eq!(
        (&totals[0]["name"], &totals[0]["gpus"], &totals[1]),
        (&json!("bob"), &json!(2), &Value::Null)
    );
    lab.root().gresgate("jobs -p nowhere").exits(1).says("there is no partition nowhere");
}

#[test]
fn pending_jobs_show_their_demand() {
    let lab = Lab::builder().start();
    for (arguments, gpus, by_type) in [
        ("-G8", 8, json!({})),
        ("--gpus=h100:3", 3, json!({"h100": 3})),
        ("-N2 --gres=gpu:a100:1,gpu:h100:2", 6, json!({"a100": 2, "h100": 4})),
        ("-n3 --gpus-per-task=1", 3, json!({})),
        ("-N2 --ntasks-per-node=2 --gpus-per-task=1", 4, json!({})),
        ("-n4 --ntasks-per-gpu=2", 2, json!({})),
        ("--sockets-per-node=1 --gpus-per-socket=2", 2, json!({})),
        ("-N2 --exclusive", 8, json!({"a100": 4, "h100": 4})),
        ("-n4", 0, json!({})),
    ] {
        let job = job(&lab, lab.user("alice").sbatch(&format!("--hold {arguments}")).job_id());
        assert_eq!(
            (&job["gpus"], &job["by_type"], &job["nodes"]),
            (&json!(gpus), &by_type, &json!([])),
            "{arguments}"
        );
    }
    lab.user("bob").sbatch("--hold --array=1-199:2 -G2").succeeds();
    assert!(has_row(&lab.root().gresgate("jobs --by user").stdout, "bob 0 0 100 200"));
}

#[test]
fn a_job_with_fewer_tasks_than_nodes_stands_out() {
    // Slurm 26.05 has no way left to such a job, so there it is only seen that no other is marked.
    let lab = Lab::builder().roles(Roles { controller: false, ..Roles::ALL }).slurmd(&["n1", "n2"]).start();
    let id = lab.root().sbatch("--hold -N2 -n2 --wrap='sleep 600'").job_id();
    let used = if lab.root().run(&format!("scontrol update JobId={id} NumTasks=1")).ok() {
        "1 of 2 !"
    } else {
        "2 of 2\n"
    };
    lab.root().run(&format!("scontrol release {id}")).succeeds();
    lab.wait_job(id, "RUNNING");
    lab.root().gresgate("jobs").says(used);
    assert_eq!(used.contains('!'), crate::support::RELEASE < "26.05");
}

#[test]
fn private_data_is_said_to_leave_a_partial_view() {
    let lab = Lab::builder().conf("PrivateData=jobs,nodes,partitions").start();
    let own = lab.user("bob").sbatch("--hold -G1 --exclusive").job_id();
    lab.user("alice").sbatch("--hold -G1").succeeds();

    let seen = lab.user("bob").gresgate("jobs -p gpu --json").succeeds().says("this view is partial").json();
    assert_eq!((&seen[0]["job_id"], &seen[1]), (&json!(own), &Value::Null));
    let all = lab.root().gresgate("jobs --json").succeeds();
    assert_eq!((all.json().as_array().unwrap().len(), all.stderr.as_str()), (2, ""));
    lab.user("bob").gresgate("idle").exits(1).says("PrivateData hides them");
}
