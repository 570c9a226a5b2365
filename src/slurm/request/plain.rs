//! Reads a plain submission into a [`Sketch`] for the policy's shortcut, and writes each [`Touch`] back.

use super::frozen::Frozen;
use super::raw::Slot;
use super::read::{NO_VAL, NO_VAL16, NO_VAL64, count, small_count};
use super::tres::PREFIX;
use crate::job::{Sketch, Touch};
use crate::policy::Shortcut;
use crate::slurm::{sys, text};

/// The strings that no plain submission has.
const INVOLVED: u32 = 1 << Slot::CpusPerTres as u8 | 1 << Slot::Reservation as u8 | 1 << Slot::ReqNodes as u8;

const GPU: &[u8] = if cfg!(slurm_since = "23.11") { b"gres/gpu" } else { b"gres:gpu" };

/// The one item of a request's TRES lists that asks for GPUs.
#[derive(Clone, Default)]
struct GpuItem<'a> {
    slot: usize,
    /// Its list up to the end of `gpu`, and from the end of the item.
    before: &'a [u8],
    after: &'a [u8],
    model: &'a [u8],
    /// 0 if there is no such item.
    count: u32,
}

impl Frozen {
    /// Whether `shortcut` accepts the submission. Only then is `desc` rewritten.
    ///
    /// # Safety
    /// This is a copy of `desc`, whose strings come from Slurm's allocator.
    #[inline(always)]
    pub unsafe fn settle(&self, desc: &mut sys::job_desc_msg_t, shortcut: &Shortcut) -> bool {
        let Some((sketch, gpu)) = &self.sketch() else { return false };
        // SAFETY: the caller's contract.
        shortcut.settle(sketch, |new| unsafe { touch(desc, gpu, new) })
    }

    /// `None` unless the submission is plain, and has a task for each node.
    #[inline(always)]
    fn sketch(&self) -> Option<(Sketch<'_>, GpuItem<'_>)> {
        let numbers = &self.numbers;
        let nodes = count(numbers.min_nodes).unwrap_or(1);
        let by_node = nodes.checked_mul(small_count(numbers.ntasks_per_node).unwrap_or(1))?;
        let tasks = count(numbers.num_tasks).unwrap_or(by_node);
        // Beside `--ntasks-per-node`, a client may have worked out either of the other two counts.
        let is_stated = small_count(numbers.ntasks_per_node).is_none()
            | count(numbers.num_tasks).is_none()
            | (tasks == by_node) & count(numbers.max_nodes).is_some();
        let is_plain = (self.present & INVOLVED == 0)
            & (numbers.het_job_offset == NO_VAL)
            & (numbers.time_min == NO_VAL)
            & (numbers.core_spec == NO_VAL16)
            & small_count(numbers.ntasks_per_tres).is_none();
        if !(is_plain & is_stated & (tasks >= nodes)) {
            return None;
        }

        let [mut gpu, mut memory]: [GpuItem; 2] = Default::default();
        let mut lists = self.present & ((2 << Slot::MemPerTres as u8) - 1);
        while lists != 0 {
            let slot = lists.trailing_zeros() as usize;
            find_gpus(
                slot,
                self.text(slot),
                if slot == Slot::MemPerTres as usize { &mut memory } else { &mut gpu },
            )?;
            lists &= lists - 1;
        }
        if !memory.model.is_empty() {
            return None;
        }
        let sockets = nodes.checked_mul(small_count(numbers.sockets_per_node).unwrap_or(1))?;
        let sketch = Sketch {
            nodes,
            tasks,
            cpus_per_task: small_count(numbers.cpus_per_task).unwrap_or(1),
            gpus: gpu.count.checked_mul([1, nodes, sockets, tasks][gpu.slot % 4])?,
            model: gpu.model,
            partition: self.text(Slot::Partition as usize),
            minutes: (numbers.time_limit != NO_VAL).then_some(numbers.time_limit),
            exclusive: numbers.shared == 0,
            interactive: !numbers.has_script,
            has_memory: (numbers.pn_min_memory != NO_VAL64) | (memory.count > 0),
            has_account: self.has(Slot::Account),
            has_qos: self.has(Slot::Qos),
            has_comment: self.has(Slot::Comment),
        };
        Some((sketch, gpu))
    }
}

/// `None` for a second item of GPUs, and for any item that is not spelt as Slurm's clients spell it.
#[inline(always)]
fn find_gpus<'a>(slot: usize, list: &'a [u8], found: &mut GpuItem<'a>) -> Option<()> {
    let mut rest = list;
    loop {
        let after = match rest.strip_prefix(PREFIX.as_bytes()) {
            Some([b'g', b'p', b'u', tail @ ..]) => {
                let (model, after) = match tail {
                    [b':', first, ..] if first.is_ascii_alphabetic() => {
                        split_while(&tail[1..], |byte| !matches!(byte, b',' | b':' | b'='))
                    }
                    _ => (&[][..], tail),
                };
                let (count, after) = split_count(after).unwrap_or((1, after));
                if found.count > 0 || count == 0 {
                    return None;
                }
                *found = GpuItem { slot, before: list.get(..list.len() - tail.len())?, after, model, count };
                after
            }
            other => skip_other(other, rest)?,
        };
        match after {
            [] => return Some(()),
            [b',', next @ ..] => rest = next,
            _ => return None,
        }
    }
}

/// Skips `cpu=2`, or an item such as `gres/scratch:10`, of which `gres` is the part after the prefix.
#[inline(always)]
fn skip_other<'a>(gres: Option<&'a [u8]>, item: &'a [u8]) -> Option<&'a [u8]> {
    let counted = match gres.map(|gres| split_while(gres, |byte| byte.is_ascii_lowercase())) {
        Some(([_, ..], after @ [b':', ..])) => after,
        Some(_) => return None,
        None => item.strip_prefix(b"cpu")?,
    };
    split_count(counted).map(|(_, after)| after)
}

#[inline(always)]
fn split_while(text: &[u8], wanted: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|&byte| !wanted(byte)).unwrap_or(text.len()))
}

/// Reads `:2` or `=2`.
#[inline(always)]
fn split_count(text: &[u8]) -> Option<(u32, &[u8])> {
    let [b':' | b'=', rest @ ..] = text else { return None };
    let (mut count, mut rest) = (None, rest);
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        count = Some(count.unwrap_or(0_u32).checked_mul(10)?.checked_add((digit - b'0').into())?);
        rest = after;
    }
    Some((count?, rest))
}

/// # Safety
/// `gpu` is of a copy of `desc`, whose strings come from Slurm's allocator.
#[inline(always)]
unsafe fn touch(desc: &mut sys::job_desc_msg_t, gpu: &GpuItem, touch: Touch) {
    let mut digits = [0; 11];
    let (slot, pieces, default_flag): (_, &[&[u8]], _) = match touch {
        Touch::Minutes(minutes) => return desc.time_limit = minutes,
        Touch::MemoryPerGpu(amount) => (&mut desc.mem_per_tres, &[GPU, spell_count(amount, &mut digits)], 0),
        Touch::Model(model) => {
            let list = match gpu.slot {
                0 => &mut desc.tres_per_job,
                1 => &mut desc.tres_per_node,
                2 => &mut desc.tres_per_socket,
                _ => &mut desc.tres_per_task,
            };
            (list, &[gpu.before, b":", model.as_bytes(), spell_count(gpu.count, &mut digits), gpu.after], 0)
        }
        Touch::Partition(name) => (&mut desc.partition, &[name.as_bytes()], sys::USE_DEFAULT_PART),
        Touch::Account(name) => (&mut desc.account, &[name.as_bytes()], sys::USE_DEFAULT_ACCT),
        Touch::Qos(name) => (&mut desc.qos, &[name.as_bytes()], sys::USE_DEFAULT_QOS),
        Touch::Comment(text) => (&mut desc.comment, &[text.as_bytes()], 0),
    };
    // SAFETY: the caller's contract.
    unsafe { text::replace_with(slot, pieces) };
    desc.bitflags &= !(default_flag as u64);
}

/// Spells `:2`.
#[inline(always)]
fn spell_count(mut count: u32, room: &mut [u8; 11]) -> &[u8] {
    let mut at = room.len() - 1;
    while count > 0 && at > 0 {
        (room[at], count, at) = (b'0' + (count % 10) as u8, count / 10, at - 1);
    }
    room[at] = b':';
    &room[at..]
}
