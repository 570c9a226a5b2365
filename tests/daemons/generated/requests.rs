//! Makes up options for sbatch and for `scontrol update`.

use fastrand::Rng;

use super::spelling::{Menu, pick};
use crate::support::RELEASE;

const OPTIONS: &Menu = &[
    (
        0.7,
        &[
            "-p mixed",
            "-p mixed",
            "-p plain",
            "-p cpu",
            "-p whole",
            "-p mixed,plain",
            "-p cpu,mixed",
            "-p all",
        ],
    ),
    (0.4, &["-N1", "-N2", "-N2", "-N3", "-N1-2", "-N2-3", "-N1-3 --use-min-nodes"]),
    (0.45, &["-n#", "-n#", "-n#", "-n6", "-n8", "-n20"]),
    (0.25, &["--ntasks-per-node=#", "--ntasks-per-node=#", "--ntasks-per-gpu=#", "--ntasks-per-socket=#"]),
    (0.8, GPUS),
    (0.12, GPUS),
    (0.3, &["-c#", "-c#", "-c8", "--cpus-per-gpu=#", "--cpus-per-gpu=6", "--mincpus=#", "--mincpus=10"]),
    (0.25, &["--mem=#000", "--mem=0", "--mem-per-cpu=#000", "--mem-per-gpu=#000"]),
    (
        0.15,
        &["--exclusive", "--exclusive", "--exclusive", "--exclusive=user", "--oversubscribe", "--overcommit"],
    ),
    (
        0.15,
        &[
            "-w m1",
            "-w m[1-2]",
            "-w p1",
            "-w m1,m3 --contiguous",
            "-C new*2",
            "-x m[1-3]",
            "-x p1",
            "-C old",
            "-C new",
            "-C old|new",
        ],
    ),
    (0.1, &["--spread-job", "--gres-flags=enforce-binding", "--gres-flags=disable-binding", "--contiguous"]),
];

const GPUS: &[&str] = &[
    "--gres=gpu:%",
    "--gres=gpu:%",
    "--gres=gpu",
    "--gres=gpu:0",
    "--gres=gpu:a100:1,gpu:h100:#",
    "--gpus=%",
    "--gpus=%",
    "--gpus=6",
    "--gpus=a100:#,h100:#",
    "--gpus-per-node=%",
    "--gpus-per-task=%",
    "--gpus-per-task=1",
    "--gpus-per-socket=% --sockets-per-node=1",
    "--gpus-per-socket=% --sockets-per-node=2",
];

pub fn options(random: &mut Rng) -> String {
    std::iter::repeat_with(|| pick(random, OPTIONS)).find(|options| !fatal(options)).unwrap()
}

/// GPUs by task, beside something that brings more CPUs than the tasks need.
pub fn with_spare_cpus(random: &mut Rng) -> String {
    const SPARE: &Menu = &[
        (1.0, &["-p <mixed;plain;all;bounded;by-gpu;threads;by-gpu,mixed;by-gpu,by-two;bounded,mixed>"]),
        (1.0, &["--gpus-per-task=<1;1;2;a100:1;a100:2>"]),
        (1.0, &["-n#", "-n#", "-n2 -N<1;2;1-2>", "-N<1;2>", "-N2 --ntasks-per-node=1", "--gpus=<2;4>"]),
        (0.5, &["--mincpus=<#;8;16>", "--mincpus=#", "--cpus-per-gpu=#"]),
        (0.3, &["--mem=<#;8>000", "--mem-per-cpu=#000"]),
        (
            0.3,
            &["-c2", "--cores-per-socket=#", "--sockets-per-node=2", "--overcommit", "--ntasks-per-socket=2"],
        ),
    ];
    std::iter::repeat_with(|| pick(random, SPARE)).find(|options| !fatal(options)).unwrap()
}

/// Beside an ordinary request, options about cores, threads and the order of tasks.
pub fn with_rare_options(random: &mut Rng) -> String {
    const RARE: &Menu = &[
        (0.4, &["-p <bounded;by-gpu;threads;threads;threads,plain>"]),
        (
            0.6,
            &[
                "--ntasks-per-core=<1;2>",
                "--threads-per-core=<1;2>",
                "--cores-per-socket=#",
                "--sockets-per-node=<1;2>",
                "-B 2:#",
                "--hint=<nomultithread;multithread;compute_bound;memory_bound>",
            ],
        ),
        (0.1, &["--spread-job", "--ntasks-per-node=8", "--ntasks-per-socket=4"]),
        (0.3, &["-m <cyclic;block,Pack;block,NoPack;plane=#;block:block>"]),
    ];
    let both = |_| format!("{} {}", options(random), pick(random, RARE));
    (0..).map(both).find(|options| !fatal(options)).unwrap()
}

/// Often with a part that Slurm refuses, which leaves an update half done.
pub fn update(random: &mut Rng, so_far: &str) -> String {
    const WORDS: &Menu = &[
        (
            0.45,
            &[
                "Partition=mixed",
                "Partition=plain",
                "Partition=cpu",
                "Partition=whole",
                "Partition=plain,mixed",
            ],
        ),
        (0.5, &["Gres=gpu:%", "Gres=gpu:%", "Gres=gpu:%", "Gres=gpu:0", "TresPerNode=", "Gres=gpu:41004:1"]),
        (
            0.2,
            &[
                "TresPerJob=&gpu:%",
                "TresPerJob=",
                "TresPerTask=&gpu:%",
                "TresPerTask=",
                "TresPerNode=x&gpu:#",
            ],
        ),
        (0.25, &["NumTasks=#", "NumTasks=#", "NumTasks=8"]),
        (0.2, &["NumNodes=1", "NumNodes=2", "NumNodes=1-3"]),
        (
            0.2,
            &[
                "NumCPUs=#",
                "NumCPUs=12",
                "CPUsPerTask=#",
                "CPUsPerTask=8",
                "MinCPUsNode=12",
                "CpusPerTres=&gpu:8",
            ],
        ),
        (
            0.1,
            &["ReqNodeList=m[1-2]", "ExcNodeList=", "Features=", "Features=new", "Licenses=", "Name=other"],
        ),
        (
            0.2,
            &[
                "Nice=-1",
                "Features=none",
                "Dependency=bad",
                "Contiguous=yes",
                "TimeLimit=9-0",
                "TasksPerNode=2",
            ],
        ),
    ];
    let words = std::iter::repeat_with(|| pick(random, WORDS))
        .find(|words| !words.is_empty() && !fatal(&format!("{so_far} {words}")));
    words.unwrap().replace('&', if RELEASE < "23.11" { "gres:" } else { "gres/" })
}

/// With no plugin at all, slurmctld 24.11.5 crashes as it picks nodes for `-G1 -n6 --cpus-per-gpu=2`. Like
/// 24.05, it also does for `-N1-3 --use-min-nodes -n1 --gpus-per-task=1 --spread-job` in an exclusive partition.
pub fn fatal(words: &str) -> bool {
    let any = |options: &[&str]| options.iter().any(|option| words.contains(option));
    let total = any(&["--gpus=", "--ntasks-per-gpu", "TresPerJob"]);
    let by_task = any(&["--gpus-per-task", "TresPerTask"]);
    (RELEASE == "24.11" && total && any(&["--cpus-per-gpu", "CpusPerTres"]))
        || (["24.05", "24.11"].contains(&RELEASE) && (total || by_task) && any(&["--spread-job"]))
}
