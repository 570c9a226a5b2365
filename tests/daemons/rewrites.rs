//! Every field that a rule can rewrite, as Slurm then shows the job.

use crate::support::{Lab, project_file};

const EXCLUSIVE: (&str, &str) =
    if cfg!(slurm_since = "26.05") { ("Exclusive", "NODE") } else { ("OverSubscribe", "NO") };

const KILL_ON_INVALID: &str =
    if cfg!(slurm_since = "25.11") { "KillOnInvalidDependent" } else { "KillOInInvalidDependent" };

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
    (
        "rename.gpu_type = { ampere = 'a100' }\nignore_case = true",
        "--gpus=AmPere:2",
        "TresPerJob",
        "gpu:a100:2",
    ),
    ("rename.gpu_type = '{gpu_type.lowerAscii()}'", "--gpus=H100:2", "TresPerJob", "gpu:h100:2"),
    ("set.tasks_per_node = 3", "-N2", "NumTasks", "6"),
    ("set.ntasks_per_socket = 2", "", "NtasksPerN:B:S:C", "0:0:2:*"),
    ("set.ntasks_per_gpu = 2", "--gpus=1", "NtasksPerTRES", "2"),
    ("set.sockets_per_node = 2", "", "Socks/Node", "2"),
    ("set.cores_per_socket = 1", "", "ReqB:S:C:T", "1:*"),
    ("set.threads_per_core = 1", "", "ReqB:S:C:T", "*:1"),
    ("clamp.memory.max = '6G'", "-N2 --mem=4G", "MinMemoryNode", "3G"),
    ("set.sharing = 'exclusive'", "", EXCLUSIVE.0, EXCLUSIVE.1),
    ("remove.features = 'small'", "-C 'big&small&ib'", "Features", "big&ib"),
    ("set.work_dir = '/usr'", "", "WorkDir", "/usr"),
    ("set.dependency = 'singleton'", "", "Dependency", "singleton(unfulfilled)"),
    ("set.array_inx = '1-3'", "-a 1-9", "ArrayTaskId", "1-3"),
    ("default.array_throttle = 2", "-a 1-9", "ArrayTaskThrottle", "2"),
    ("set.admin_comment = 'seen'", "", "AdminComment", "seen"),
    ("set.mail_user = '{user.name}@example.org'", "--mail-type=END", "MailUser", "alice@example.org"),
    ("set.mail_type = ['begin', 'end']\nremove.mail_type = 'BEGIN'", "--mail-type=FAIL", "MailType", "END"),
    ("set.std_in = '/dev/zero'", "", "StdIn", "/dev/zero"),
    ("default.std_out = '/tmp/o'", "", "StdOut", "/tmp/o"),
    ("set.std_err = '/tmp/e'", "", "StdErr", "/tmp/e"),
    ("set.batch_features = 'big'", "-C 'big|small'", "BatchFeatures", "big"),
    ("set.tres_freq = 'gpu:low'", "--gpus=1", "TresFreq", "gpu:low"),
    ("set.begin_time = 4000000000", "", "StartTime", ":40"),
    ("set.held = true", "", "Reason", "JobHeldUser"),
    ("set.priority = 77", "", "Priority", "77"),
    ("set.pn_min_tmp_disk = '1G'", "", "MinTmpDiskNode", "1G"),
    ("set.req_switch = 2\nset.wait4switch = 60", "", "Switches", "2@00:01:00"),
    ("set.delay_boot = 60", "", "DelayBoot", "00:01:00"),
    ("set.contiguous = true", "", "Contiguous", "1"),
    ("set.core_spec = 2", "", "CoreSpec", "2"),
    ("set.thread_spec = 2", "", "ThreadSpec", "2"),
    ("add.bitflags = 'KILL_INV_DEP'", "", KILL_ON_INVALID, "Yes"),
];

/// What `scontrol` does not show, or Slurm takes only with further plugins. Each field, a value for it, and
/// that value as the next plugin sees it.
const PASSED_ON: &[(&str, &str, &str)] = &[
    ("acctg_freq", "'task=9'", "task=9"),
    ("burst_buffer", "'capacity=1'", "capacity=1"),
    ("clusters", "'sandbox'", "sandbox"),
    ("container", "'/c'", "/c"),
    ("cpu_freq_min", "1000", "1000"),
    ("cpu_freq_max", "2000", "2000"),
    ("cpu_freq_gov", "3000", "3000"),
    ("extra", "'x'", "x"),
    ("immediate", "true", "1"),
    ("reboot", "true", "1"),
    #[cfg(slurm_since = "25.05")]
    ("selinux_context", "'u:r:t'", "u:r:t"),
    #[cfg(slurm_since = "25.05")]
    ("mcs_label", "'lab'", "lab"),
    #[cfg(slurm_since = "26.05")]
    ("segment_size", "2", "2"),
    ("site_factor", "5", "5"),
    ("tres_bind", "'gpu:closest'", "gpu:closest"),
    ("script", "'#!/bin/new'", "#!/bin/new"),
];

/// `secrets.rs` runs the first. Slurm's Lua plugin shows the others only in some releases.
const ELSEWHERE: [&str; 4] = ["environment", "selinux_context", "mcs_label", "segment_size"];

/// Slurm keeps these only with accounting, and `accounting.rs` rewrites them.
const WITH_ACCOUNTING: [&str; 2] = ["qos", "wckey"];

#[test]
fn slurm_takes_each_rewrite() {
    let rule = |(at, case): (usize, &(&str, _, _, _))| {
        format!("[[rule]]\nname = 'r{at}'\nwhen = 'job.name == \"j{at}\"'\n{}\n", case.0)
    };
    let nodes =
        "NodeName=n[1-2] CPUs=16 RealMemory=64000 TmpDisk=9000 Features=ib,big,small Gres=gpu:a100:2,gpu:h100:2,scratch:99
        PartitionName=gpu Nodes=n[1-2] Default=YES
        PartitionName=other Nodes=n[1-2]";
    let policy =
        CASES.iter().enumerate().map(rule).fold("version = 1\n".to_owned(), |text, rule| text + &rule);
    let lab = Lab::builder()
        .nodes(nodes)
        .conf("GresTypes=gpu,scratch\nLicenses=cuda:9\nAllowSpecResourcesUsage=1")
        .policy(&policy)
        .start();
    let reserve = "ReservationName=night StartTime=now+1days Duration=60 Nodes=n1 Users=alice";
    lab.root().run(&format!("scontrol create {reserve}")).succeeds();

    let mut wrong = vec![];
    for (at, &(rewrite, options, field, value)) in CASES.iter().enumerate() {
        let shown = |name: &str| {
            let hold = if ["Reason", "Priority", "StartTime"].contains(&field) { "" } else { "-H" };
            let job = lab.user("alice").sbatch(&format!("{hold} -J {name} {options} --wrap=true"));
            job.ok().then(|| lab.job_field(job.job_id(), field)).flatten().unwrap_or(job.stderr)
        };
        let (without, with) = (shown("plain"), shown(&format!("j{at}")));
        if !with.ends_with(value) || with == without {
            wrong.push(format!("{rewrite}: {field} is {with}, and else {without}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_next_plugin_sees_each_other_rewrite() {
    let sets =
        String::from_iter(PASSED_ON.iter().map(|(field, value, _)| format!("set.{field} = {value}\n")));
    let tells = PASSED_ON.iter().map(|(field, ..)| format!("tell('{field}', job.{field})\n"));
    let script = format!(
        "function tell(field, value) slurm.log_user('%s is <%s>', field, (tostring(value):gsub('%.0$', ''))) end
        function slurm_job_submit(job) {} return slurm.ERROR end
        function slurm_job_modify() return 0 end",
        String::from_iter(tells)
    );
    let builder = Lab::builder().policy(&format!("version = 1\n[[rule]]\nname = 'all'\n{sets}"));
    let lab = builder.file("job_submit.lua", &script).conf("JobSubmitPlugins=gresgate,lua").start();
    let told = lab.user("alice").sbatch("--wrap=true").fails();
    for (field, _, value) in PASSED_ON {
        assert!(told.stderr.contains(&format!("{field} is <{value}>")), "{field}: {told}");
    }
}

#[test]
fn the_cases_cover_every_field() {
    let schema: serde_json::Value = serde_json::from_str(&project_file("gresgate.schema.json")).unwrap();
    let fields = schema
        .pointer("/properties/rule/items/properties/set/properties")
        .and_then(|fields| fields.as_object())
        .unwrap();
    let rewritten =
        CASES.iter().flat_map(|case| case.0.lines()).filter_map(|line| line.split(['.', ' ']).nth(1));
    let covered = Vec::from_iter(
        rewritten.chain(PASSED_ON.iter().map(|case| case.0)).chain(WITH_ACCOUNTING).chain(ELSEWHERE),
    );
    assert_eq!(Vec::from_iter(fields.keys().filter(|field| !covered.contains(&field.as_str()))), [""; 0]);
}
