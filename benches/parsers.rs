//! What the parsers cost, on what a hook meets and on the largest input.

#![allow(clippy::unwrap_used)]

use std::hint::black_box;
use std::time::Instant;

use gresgate::gres;
use gresgate::hostlist::HostList;

fn main() {
    for text in
        ["gres/gpu:2", "gres/gpu:a100:2", "cpu=2,gres/gpu=1", "gpu:a100:2(IDX:0-1),gpu:h100:0(IDX:N/A)"]
    {
        time(&format!("items of {text}"), 100_000, || {
            gres::items(black_box(text)).flatten().map(|item| item.count).sum::<u64>()
        });
    }
    for text in ["gpu-n[19,20]", "r[1-1000]n[1-1000]"] {
        time(&format!("count {text}"), 10_000, || HostList::parse(black_box(text)).unwrap().len());
    }
    let million = HostList::parse("r[1-1000]n[1-1000]").unwrap();
    time("find a host among a million", 10_000, || million.position(black_box("r999n999")));
    time("expand and fold a million", 1, || million.to_string());
}

/// Prints the best of several batches, which is the one that other work disturbed least.
fn time<T>(title: &str, calls: u32, work: impl Fn() -> T) {
    let batch = |_| {
        let began = Instant::now();
        (0..calls).for_each(|_| drop(black_box(work())));
        began.elapsed() / calls
    };
    println!("{title:50} {:10.0?}", (0..9).map(batch).min().unwrap());
}
