//! The built-in rule, on every route by which a job can ask for more nodes than tasks.

use crate::libslurm::{self, Libslurm};
use crate::support::{DECISIONS, Lab, RELEASE, Roles};

const REASON: &str = "more nodes than tasks";
const NODES: &str = "NodeName=n[1-4] CPUs=16 RealMemory=64000 Gres=gpu:a100:2,gpu:h100:2
PartitionName=gpu Nodes=n[1-4] Default=YES State=UP";

#[test]
fn the_clients_refuse_on_their_own() {
    let lab = Lab::builder().nodes(NODES).roles(Roles { controller: false, ..Roles::ALL }).start();
    lab.write("hosts", "n1\nn2\nn3\n");
    lab.write("job.sh", "#!/bin/sh\n#SBATCH --nodes=3\n#SBATCH --ntasks=2\ntrue\n");
    lab.write("parts.sh", "#!/bin/sh\n#SBATCH -n1\n#SBATCH hetjob\n#SBATCH -N2 -n1\ntrue\n");
    let bob = lab.user("bob");
    bob.sbatch("-N2 -n1").fails().says("2 nodes requested for 1 task").says("-n2").says("-N1");
    bob.sbatch("-w n[1-2] -n1").fails().says("names 2 nodes");
    bob.sbatch("-G4 --gres=gpu:1 -n2").fails().says("take 4 nodes for 2 tasks").says("at most 2 GPUs");
    for options in [
        "-N2-4 -n1",
        "-N2 -n1 --overcommit",
        "-N4 -n2 --ntasks-per-node=1",
        "-w n2,n4 -n1",
        "-F @DIR@/hosts -n2",
        "-w @DIR@/hosts -n2",
        "--gpus=a100:4 --gpus-per-node=a100:2 -n1",
        "-n1 : -N2 -n1",
    ] {
        bob.sbatch(options).fails().says(REASON);
    }
    for line in ["sbatch @DIR@/job.sh", "sbatch @DIR@/parts.sh", "srun -N2 -n1 true", "salloc -N2 -n1 true"] {
        bob.run(line).fails().says(REASON);
    }
    lab.root().sbatch("-N2 -n1").fails().says(REASON);
    assert_eq!(lab.root().run("squeue --noheader").succeeds().stdout, "");
}

#[test]
fn lawful_requests_pass_every_role() {
    let lab = Lab::builder().nodes(NODES).slurmd(&["n1", "n2"]).start();
    let bob = lab.user("bob");
    for options in [
        "-N1-2 -n1",
        "-N2 -n2",
        "-N2",
        "-w n1,n1 -n1",
        "-w n[1-2]",
        "-N2 --ntasks-per-node=1",
        "-G4 --gres=gpu:2",
        "-G4 --gres=gpu:2 -n2",
        "-G4 --gres=gpu:2 --ntasks-per-node=1",
        "-N2 --gpus-per-task=1",
        "-N2 : -n1",
    ] {
        let ran = bob.sbatch(&format!("--hold {options}")).succeeds();
        assert!(!ran.stderr.contains(REASON), "{ran}");
    }
    bob.run("salloc -N2 srun -n1 true").succeeds();
    let job = bob.sbatch("-N2 --wrap='srun -n1 true'").job_id();
    lab.wait_job(job, "COMPLETED");
}

#[test]
fn the_controller_refuses_what_reaches_it() {
    let lab = Lab::builder().nodes(NODES).roles(Roles { filter: false, ..Roles::ALL }).start();
    let bob = lab.user("bob");
    for user in [&bob, &lab.root()] {
        user.sbatch("--hold -G4 --gres=gpu:1 -n2").fails().says(REASON);
    }
    // The client has shrunk this one.
    let job = bob.sbatch("--hold -N2 -n1").job_id();
    assert!(lab.job_field(job, "NumNodes").unwrap().starts_with('1'));

    for (options, update) in
        [("-n1", "NumNodes=2"), ("-N2 -n2", "NumTasks=1"), ("-N2", "NumTasks=1"), ("-G4 -n2", "Gres=gpu:1")]
    {
        let job = bob.sbatch(&format!("--hold {options}")).job_id();
        let size =
            || ["NumNodes", "NumTasks", "ReqNodeList", "TresPerNode"].map(|field| lab.job_field(job, field));
        let before = size();
        bob.run(&format!("scontrol update JobId={job} {update}")).fails();
        assert_eq!(size(), before, "{options}; {update}");
    }
    for (options, update) in
        [("-n1", "NumNodes=2 NumTasks=2"), ("-N1", "NumNodes=2-2"), ("--ntasks-per-node=1", "NumNodes=2")]
    {
        let job = bob.sbatch(&format!("--hold {options}")).job_id();
        bob.run(&format!("scontrol update JobId={job} {update}")).succeeds();
        assert!(lab.job_field(job, "NumNodes").unwrap().starts_with('2'), "{options}; {update}");
    }
}

#[test]
fn callers_of_libslurm_are_refused() {
    let lab = Lab::builder().nodes(NODES).start();
    let library = Libslurm::open(&lab.path("slurm.conf"));
    let refused = Err(libslurm::sys::ESLURM_BAD_TASK_COUNT as i32);
    assert_eq!(library.submit(|job| (job.min_nodes, job.num_tasks) = (2, 1)), refused);
    assert_eq!(
        library.submit(|job| (job.req_nodes, job.num_tasks) = (c"n[1-3]".as_ptr().cast_mut(), 2)),
        refused
    );
    let gpus =
        if RELEASE < "23.11" { [c"gres:gpu:4", c"gres:gpu:1"] } else { [c"gres/gpu:4", c"gres/gpu:1"] };
    let [in_all, each] = gpus.map(|list| list.as_ptr().cast_mut());
    assert_eq!(
        library.submit(|job| (job.tres_per_job, job.tres_per_node, job.num_tasks) = (in_all, each, 2)),
        refused
    );
    assert_eq!(library.submit(|job| (job.min_nodes, job.num_tasks) = (2, 2)), Ok(()));
    assert_eq!(library.submit(|job| (job.min_nodes, job.max_nodes, job.num_tasks) = (1, 2, 1)), Ok(()));
    lab.wait_record(DECISIONS, |record| {
        record["outcome"] == "reject" && record["rules"].to_string().contains("nodes-over-tasks")
    });
}

#[test]
fn a_policy_can_turn_the_refusal_into_a_warning_but_a_broken_one_cannot() {
    let lab = Lab::builder().roles(Roles { controller: false, ..Roles::ALL }).start();
    let bob = lab.user("bob");
    for policy in ["version = 1\nnodes_over_tasks = \"warn\"", "version = 1\nmode = \"audit\""] {
        lab.write("gresgate.toml", policy);
        bob.sbatch("--hold -N2 -n1").succeeds().says(&format!("warning: {REASON}"));
    }
    lab.write("gresgate.toml", "nodes_over_tasks = \"warn");
    bob.sbatch("--hold -N2 -n1").fails().says(REASON);
    bob.sbatch("--hold -N2 -n2").succeeds();
}

#[test]
fn a_node_list_is_a_pool_where_slurm_picks_from_it() {
    let lab = Lab::builder().nodes(NODES).slurmd(&["n1", "n2", "n3"]).start();
    let bob = lab.user("bob");
    let held = bob.sbatch("--hold -n1").job_id();
    let update = bob.run(&format!("scontrol update JobId={held} ReqNodeList=n[1-2]"));
    let pool = bob.sbatch("-N1 -n1 -w n[1-3]");
    if RELEASE < "23.02" {
        update.fails();
        pool.fails().says(REASON);
        return;
    }
    update.succeeds();
    bob.run(&format!("scontrol release {held}")).succeeds();
    for job in [held, pool.job_id()] {
        lab.wait_job(job, "COMPLETED");
        assert_eq!(lab.job_field(job, "NumNodes").unwrap(), "1");
    }
    bob.sbatch("-N2 -n1 -w n[1-3]").fails().says("2 nodes requested");
}

#[test]
fn the_size_of_the_job_that_srun_was_started_in_does_not_count() {
    let lab = Lab::builder().nodes(NODES).slurmd(&["n1", "n2"]).start();
    let bob = lab.user("bob");
    let inside = "salloc -N2 env -u SLURM_JOB_ID -u SLURM_JOBID srun";
    bob.run(&format!("{inside} -n1 echo it ran")).succeeds().says("it ran");
    bob.run(&format!("{inside} -N2 -n1 true")).fails().says(REASON);
}
