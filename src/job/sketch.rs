//! A plain submission in a few numbers and names, and the rewrites that can be said as briefly.
//!
//! Plain means: one part, no node list or reservation, and at most one item that asks for GPUs.

/// What [`Job`](super::Job) and [`Asked`](super::Asked) would say of a plain submission.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sketch<'a> {
    pub nodes: u32,
    pub tasks: u32,
    pub cpus_per_task: u32,
    pub gpus: u32,
    /// Empty if the job names none, as is `partition`.
    pub model: &'a [u8],
    pub partition: &'a [u8],
    /// `u32::MAX` is no limit.
    pub minutes: Option<u32>,
    pub exclusive: bool,
    pub interactive: bool,
    pub has_memory: bool,
    pub has_account: bool,
    pub has_qos: bool,
    pub has_comment: bool,
}

/// A new value for a field of a plain submission. No text is empty or holds a NUL, and no number is 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Touch<'a> {
    Model(&'a str),
    Partition(&'a str),
    Account(&'a str),
    Qos(&'a str),
    Comment(&'a str),
    Minutes(u32),
    MemoryPerGpu(u32),
}
