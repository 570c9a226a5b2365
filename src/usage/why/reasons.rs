//! Slurm's reasons for a wait, in words.

pub const NO_REAL_REASON: &str =
    "it has had no room or no turn yet; without slurmdbd, this Slurm blames the account";

/// The start of a reason's name, and what it means. The first that fits counts.
const REASONS: &[(&str, &str)] = &[
    ("Resources", "the GPUs, CPUs or memory that it needs are in use"),
    (
        "Nodes required for job are DOWN",
        "the nodes that it needs are down, drained, or kept for partitions of a higher priority",
    ),
    ("Priority", "jobs with a higher priority are ahead of it"),
    ("None", "Slurm has not looked at it yet"),
    ("JobHeldUser", "it is held, and its owner can release it with scontrol release"),
    ("JobHeldAdmin", "it is held, and only an administrator can release it"),
    ("job requeued in held state", "it was requeued and held"),
    ("launch failed requeued held", "it failed to start on a node, and was held"),
    ("JobHoldMaxRequeue", "it has been requeued too often, and is held"),
    ("DependencyNeverSatisfied", "it depends on a job that did not end as required, so it will never start"),
    ("Dependency", "it depends on another job"),
    ("BeginTime", "its earliest start time has not come"),
    ("JobArrayTaskLimit", "its array already runs as many tasks as it may"),
    ("ReqNodeNotAvail", "nodes that it needs are down, drained or reserved"),
    ("ReservationDeleted", "its reservation has been deleted"),
    ("Reservation", "its reservation has not begun, or is full"),
    ("Licenses", "the licences that it needs are in use"),
    ("BadConstraints", "no node can ever meet its constraints"),
    ("PartitionDown", "its partition is down"),
    ("PartitionInactive", "its partition is inactive"),
    ("PartitionTimeLimit", "it asks for more time than its partition allows"),
    ("PartitionNodeLimit", "it asks for more or fewer nodes than its partition allows"),
    ("PartitionConfig", "it asks for something that its partition does not have or allow"),
    ("MaxMemPerLimit", "it asks for more memory than its partition allows"),
    ("NodeDown", "a node that it needs is down"),
    ("InvalidAccount", "its account is not valid"),
    ("InvalidQOS", "its QOS is not valid"),
    ("AccountNotAllowed", "its partition does not take its account"),
    ("QOSNotAllowed", "its partition or account does not allow its QOS"),
    ("QOSMin", "it asks for less than its QOS requires"),
    ("QOSGrp", "the jobs of its QOS have together reached a limit"),
    ("AssocGrp", "the jobs of its user or account have together reached a limit"),
    ("Cleaning", "it is being cleaned up after a requeue"),
    ("Prolog", "its prolog is running"),
];

pub fn in_words(reason: &str) -> &'static str {
    let known = REASONS.iter().find(|(start, _)| reason.starts_with(start)).map(|(_, words)| *words);
    known.unwrap_or(match reason {
        _ if reason.contains("PerJob") || reason.contains("PerNode") => {
            "it asks for more than its QOS or account allows one job"
        }
        _ if reason.contains("PerUser") => "its owner has reached a limit of its QOS",
        _ if reason.contains("PerAccount") => "its account has reached a limit of its QOS",
        _ if reason.starts_with("QOS") => "a limit of its QOS has been reached",
        _ if reason.starts_with("Assoc") => "a limit of its user or account has been reached",
        _ => "Slurm holds it back",
    })
}

/// Whether free resources are all that the job lacks, so that a smaller one might start.
pub fn is_about_room(reason: &str) -> bool {
    ["Resources", "Priority", "None", "ReqNodeNotAvail", "NodeDown", "Nodes required"]
        .iter()
        .any(|start| reason.starts_with(start))
}
