//! Holds what is written back to what was decided, on generated policies and requests, with Slurm's allocator.

use std::ffi::c_char;

use fastrand::Rng;
use serde_json::json;

use super::read::{MEM_PER_CPU, NO_VAL, NO_VAL16, NO_VAL64, NTASKS_SET};
use super::{submission, write_back};
use crate::cluster::Cluster;
use crate::job::{Fields, Nobody};
use crate::policy::{Outcome, Policy, decide, explain};
use crate::slurm::release::GRES_PREFIX as PREFIX;
use crate::slurm::{sys, text};

fn cluster(default: &str) -> Cluster {
    let gpus =
        ["a100", "h100", "l4", "Big-one.2", "mb", "3090"].map(|model| json!({ "model": model, "count": 8 }));
    let partition = |name: &str| json!({ "name": name, "is_default": name == default, "shapes": [0] });
    let mut partitions = ["closed", "cpu", "a100", "h100", "l4", "debug"].map(partition);
    partitions[0]["diverted_to"] = json!("debug");
    let shape =
        json!({ "nodes": "n[1-8]", "count": 8, "cpus": 64, "sockets": 2, "memory": 9000, "gpus": gpus });
    serde_json::from_value(json!({ "shapes": [shape], "partitions": partitions })).unwrap()
}

/// Every release has the same allocator, so the machine's libslurm serves a build for any other.
fn load_allocator() {
    let own = concat!(env!("GRESGATE_SLURM_INCLUDE"), "/../lib/libslurm.so");
    // SAFETY: the name ends in NUL, and libslurm does nothing on loading.
    let open =
        |name| unsafe { libc::dlopen(text::c_string(name).as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL) };
    assert!([own, "libslurm.so"].into_iter().any(|name| !open(name).is_null()), "there is no libslurm.so");
}

/// One of the words, or once in a while one of the `rare` ones.
fn pick<'a>(rng: &mut Rng, words: &'a str, rare: &'a str) -> &'a str {
    let words = if !rare.is_empty() && rng.u8(..12) == 0 { rare } else { words };
    rng.choice(words.split('|').collect::<Vec<_>>()).unwrap()
}

fn condition(rng: &mut Rng, depth: u8) -> String {
    let number = |rng: &mut Rng| {
        let gauges =
            "job.gpus.asked|job.gpus.untyped|job.nodes|job.tasks|job.cpus_per_task|size(job.gpus.types)";
        let rare = "int(job.time_limit)|job.gpus.max|request.gpus.untyped|-1|2147483647";
        format!("{}{}", pick(rng, gauges, rare), pick(rng, "||| * 2| * job.tasks", " * 2147483647"))
    };
    let name = |rng: &mut Rng| pick(rng, "job.partition|'cpu'|'a100'|'debug'", "job.gpus.types[0]|''|'odd'");
    let flags = "job.exclusive|job.interactive|has(job.time_limit)|has(job.partitions)|has(job.memory)|\
                 has(job.qos)|has(job.account)|has(job.comment)|job.gpus.asked > 0|job.gpus.asked == 0";
    match rng.u8(..if depth == 0 { 5 } else { 8 }) {
        0 => format!("{} {} {}", number(rng), pick(rng, "<|<=|==|!=|>=|>", ""), rng.u8(..9)),
        1 => format!("{} {} {}", number(rng), pick(rng, "<|==|>", ""), number(rng)),
        2 => format!("{} {} {}", name(rng), pick(rng, "==|!=", ""), name(rng)),
        3 => format!("{} in {}", name(rng), pick(rng, "job.gpus.types|job.partitions|['l4', 'a100']", "")),
        4 => pick(rng, flags, "'x' in user.groups|job.time_limit > '60'|true").into(),
        5 => format!("!({})", condition(rng, depth - 1)),
        _ => {
            let operator = if rng.bool() { "&&" } else { "||" };
            format!("({} {operator} {})", condition(rng, depth - 1), condition(rng, depth - 1))
        }
    }
}

fn policy(rng: &mut Rng) -> String {
    let usual = "default.gpu_type = 'a100'|default.gpu_type = \"{job.exclusive ? job.partition : 'l4'}\"|\
                 default.partitions = 'debug'|default.partitions = '{job.gpus.types[0]}'|set.partitions = 'cpu'|\
                 default.time_limit = '90'|set.time_limit = '45'|clamp.time_limit.max = '60'|\
                 clamp.time_limit.min = '60'|default.memory_per_gpu = '64G'|default.account = 'Lab'|\
                 default.qos = 'Low'|default.comment = 'Hi, you'|set.comment = 'a100'|deny = 'no'|warn = 'mind'";
    let rare = "default.gpu_type = 'a101'|default.gpu_type = 'cpu'|default.gpu_type = 'mb'|set.gpu_type = 'l4'|\
                set.partitions = 'closed'|set.partitions = 'cpu,debug'|set.partitions = 'odd'|set.comment = ''|\
                default.time_limit = 'UNLIMITED'|clamp.time_limit = { min = '70', max = '80' }|set.qos = 'x'|\
                default.gpus = 1|default.memory_per_node = '1G'|set.memory_per_gpu = '1G'|add.partitions = 'l4'";
    let mut text = format!("version = 1\n{}\n", pick(rng, "", "on_error = 'accept'|mode = 'audit'"));
    for number in 0..rng.u8(..6) {
        let mut effects = vec![pick(rng, usual, rare), pick(rng, usual, rare)];
        let key = |effect: &str| effect.split([' ', '.']).take(2).collect::<String>();
        if rng.u8(..4) > 0 || key(effects[0]) == key(effects[1]) || effects.contains(&"deny = 'no'") {
            effects.pop();
        }
        let (on, when) = (pick(rng, "", "on = 'update'|on = 'submit'|mode = 'audit'"), condition(rng, 2));
        text += &format!("[[rule]]\nname = 'r{number}'\n{on}\nwhen = \"{when}\"\n{}\n", effects.join("\n"));
    }
    text
}

fn tres(rng: &mut Rng) -> String {
    let model =
        pick(rng, "|||:a100|:h100|:l4|:Big-one.2", ":41004|:odd|:mb|:3090|:|:no_consume|s|:a100(x)|:A100");
    let count = pick(rng, "|:1|:2|=2|:8|:04", ":0|:1k|=|:|:-1|:4294967295|:4294967297|:1:1| |:2(IDX:0)");
    let others =
        "cpu=2|@tmp:10|@shard=1|@tmp|@tmp:k|@gpu:1|@gpu:l4:0|gpu:1|x@gpu:1|@4|cpus=2|@kept:1xl4:0||none";
    let mut items = vec![format!("@gpu{model}{count}")];
    if rng.u8(..4) == 0 {
        items.push(pick(rng, "cpu=2|@tmp:10", others).into());
        rng.shuffle(&mut items);
    }
    items.join(",").replace('@', pick(rng, PREFIX, "gres/|gres:"))
}

/// The same seed gives the same request. Its strings are never freed.
fn request(seed: u64) -> sys::job_desc_msg_t {
    let rng = &mut Rng::with_seed(seed);
    let string = |text: &str| {
        let mut slot: *mut c_char = std::ptr::null_mut();
        // SAFETY: the slot is null.
        unsafe { text::replace(&mut slot, Some(text).filter(|&text| text != "-")) };
        slot
    };
    let mut text = |words, rare| string(pick(rng, words, rare));
    let long = "x".repeat(250);
    let desc = sys::job_desc_msg_t {
        name: text("-|train", &long),
        work_dir: text("/home/é", ""),
        partition: text("-|-|cpu|a100|debug", "|closed|odd|cpu,debug|Big-one.2"),
        account: text("-|Chem", "|"),
        qos: text("-|-|high", "|a,b"),
        comment: text("-|-|a100", "|"),
        reservation: text("-", "-|-|-|night"),
        req_nodes: text("-", "-|-|-|n[1-3]"),
        features: text("-", "ib"),
        array_inx: text("-", "1-3"),
        ..sys::job_desc_msg_t::default()
    };
    let mut list = |odds: u8| string(&if rng.u8(..100) < odds { tres(rng) } else { "-".into() });
    let mut lists = [list(85), list(3), list(2), list(0)];
    let (mem_per_tres, cpus_per_tres) = (list(10), list(2));
    rng.shuffle(&mut lists);
    let by_default = if desc.partition.is_null() { sys::USE_DEFAULT_PART as u64 } else { 0 };
    let mut number = |words, rare| pick(rng, words, rare).parse::<u64>().ok();
    let mut count = |words, rare| number(words, rare).map_or(NO_VAL, |count| count as u32);
    sys::job_desc_msg_t {
        min_nodes: count("-|-|1|2", "0|4000000000|4294967295"),
        max_nodes: count("-|-|2", ""),
        num_tasks: count("-|-|2|4", "0|1|4000000000"),
        time_limit: count("-|30|60|120|1441", "0|4294967295"),
        time_min: count("-", "-|-|100"),
        het_job_offset: count("-", "-|-|-|0"),
        min_cpus: count("-|1|8", ""),
        ntasks_per_node: count("-|-|-|2", "0|1") as u16,
        ntasks_per_tres: count("-", "-|-|2") as u16,
        sockets_per_node: count("-|-|2", "") as u16,
        cpus_per_task: count("-|-|4", "0|60000") as u16,
        shared: count("-|-|0", "1|2") as u16,
        pn_min_memory: [NO_VAL64, NO_VAL64, 0, 100, 100 | MEM_PER_CPU][rng.usize(..5)],
        bitflags: NTASKS_SET & rng.u64(..) | sys::USE_DEFAULT_QOS as u64 | by_default,
        script: string(pick(rng, "-|#!/bin/sh", "")),
        core_spec: NO_VAL16,
        tres_per_job: lists[0],
        tres_per_node: lists[1],
        tres_per_socket: lists[2],
        tres_per_task: lists[3],
        mem_per_tres,
        cpus_per_tres,
        ..desc
    }
}

/// Judges `requests`, writes each rewrite back, and reads the request again. Gives how many were rewritten.
fn rewrite_and_read_again(text: &str, cluster: &Cluster, requests: std::ops::Range<u64>) -> usize {
    load_allocator();
    let policy = Policy::parse("p.toml", text.as_bytes()).unwrap_or_else(|errors| panic!("{errors}"));
    let is_rewritten = |seed| {
        let mut desc = request(seed);
        // SAFETY: the strings end in NUL and come from Slurm's allocator.
        let asked = unsafe { submission(&desc) };
        let decision = decide(&policy, Some(cluster), &asked, &Nobody);
        assert_eq!(explain(&policy, Some(cluster), &asked, &Nobody).0, decision);
        let rewritten = decision.rewritten.filter(|_| decision.outcome == Outcome::Accept)?;
        // SAFETY: as above.
        let written = unsafe {
            write_back(&mut desc, &asked, &rewritten, decision.changed);
            submission(&desc).job
        };
        assert_eq!(written.differences(&rewritten), Fields::empty(), "{text}\n{rewritten:?}\n{written:?}");
        Some(())
    };
    requests.filter_map(is_rewritten).count()
}

#[test]
fn a_request_becomes_the_job_that_was_judged() {
    let (mut rng, mut rewritten) = (Rng::with_seed(1), 0);
    for round in 0..200 {
        let cluster = cluster(pick(&mut rng, "cpu|a100", "closed|none"));
        rewritten += rewrite_and_read_again(&policy(&mut rng), &cluster, round * 100..(round + 1) * 100);
    }
    assert!(rewritten > 2000, "{rewritten}");
}

#[test]
fn so_it_does_under_the_reference_policy() {
    let policy = include_str!("../../../examples/reference.toml");
    assert!(rewrite_and_read_again(policy, &cluster("cpu"), 0..5000) > 500);
}
