//! Writes fields of a job into a request.

use std::collections::BTreeSet;
use std::ffi::c_char;

use super::read::{CPUS_SET, FLAG_BITS, MEM_PER_CPU, NO_VAL, NO_VAL16, NO_VAL64, NTASKS_SET, SHARING};
use super::{secrets, tres};
use crate::cluster::{Memory, Text, TimeLimit};
use crate::job::fields::job_fields;
use crate::job::{Asked, Field, Fields, JOB_FLAGS, Job, MAIL_EVENTS, Secret, Sharing, TresList};
use crate::slurm::release::{self, abi};
use crate::slurm::{sys, text as c_text};

/// What becomes of a field that the job does not have.
#[derive(Clone, Copy, PartialEq)]
pub enum Absent {
    /// The request does not name it. A submission then gets the default, and an update changes nothing.
    LeftOut,
    /// The update takes it from the queued job, as nearly as Slurm allows.
    Cleared,
}

/// # Safety
/// The strings of `desc` come from Slurm's allocator.
pub unsafe fn fields(desc: &mut sys::job_desc_msg_t, job: &Job, fields: Fields, absent: Absent) {
    // SAFETY: the caller's contract.
    fields.iter().for_each(|each| unsafe { field(desc, job, each, absent) });
    if release::TRES_REPEAT_CPUS && fields.contains(Field::CpusPerTask) {
        let cpus = job.cpus_per_task.filter(|_| job.given(Field::CpusPerTask));
        let list = job.tres_per_task.clone().unwrap_or_default();
        let new = tres::print(&list, |item| !item.is_cpus(), cpus.map(tres::print_cpus).unwrap_or_default());
        if new != tres::print(&list, |_| true, Text::default()) {
            // SAFETY: the caller's contract.
            unsafe { text(&mut desc.tres_per_task, Some(&new).filter(|new| !new.is_empty()), absent) };
        }
    }
}

/// Writes one field, with the flags that go with it.
///
/// # Safety
/// The strings of `desc` come from Slurm's allocator.
pub unsafe fn field(desc: &mut sys::job_desc_msg_t, job: &Job, field: Field, absent: Absent) {
    macro_rules! by_table {
        ($($(#[$_doc:meta])* $member:ident: $variant:ident($_ty:ty), at $at:ident as $form:ident, option $_option:literal
            $(=> $_rules:tt)?;)*) => {
            match field {
                $(Field::$variant => $form(&mut abi::member!(desc.$at), job.$member.as_ref(), absent),)*
            }
        };
    }
    // SAFETY: the caller's contract.
    unsafe { job_fields!(by_table) };

    let is_cleared = absent == Absent::Cleared && !job.has(field);
    let mut mark = |flag: u64, on: bool| desc.bitflags = desc.bitflags & !flag | if on { flag } else { 0 };
    match field {
        // With these flags Slurm would show the value as a default, and might resolve it again.
        Field::Partitions => mark(sys::USE_DEFAULT_PART as u64, !job.has(field)),
        Field::Account => mark(sys::USE_DEFAULT_ACCT as u64, !job.has(field)),
        Field::Qos => mark(sys::USE_DEFAULT_QOS as u64, !job.has(field)),
        Field::Wckey => mark(sys::USE_DEFAULT_WCKEY as u64, !job.has(field)),
        Field::Tasks => mark(NTASKS_SET, job.has(field)),
        Field::CpusPerTask => mark(CPUS_SET, job.given(field)),
        // SAFETY: the caller's contract.
        Field::Script | Field::Environment => unsafe { secrets::write(desc, job, field) },
        Field::MinCpus => {
            count(&mut desc.min_cpus, job.min_cpus.as_ref().or(Some(&1)), absent);
            count(&mut desc.max_cpus, job.max_cpus.as_ref(), absent);
        }
        Field::MinNodes | Field::MaxNodes => {
            mark(sys::USE_MIN_NODES as u64, job.fewest_nodes);
            // SAFETY: the caller's contract.
            unsafe { trim_sizes(desc, job) }
        }
        _ => {}
    }
    match field {
        // An update cannot unset a count, but 1 is what an unset one amounts to.
        Field::MinNodes if is_cleared => desc.min_nodes = 1,
        Field::CpusPerTask if is_cleared => desc.cpus_per_task = 1,
        Field::CpusPerNode if is_cleared => desc.pn_min_cpus = 1,
        Field::Contiguous if !is_cleared && !job.has(field) => desc.contiguous = NO_VAL16,
        Field::TmpDisk if is_cleared => desc.pn_min_tmp_disk = 0,
        Field::ReqSwitch if is_cleared => desc.req_switch = 0,
        Field::Wait4Switch if is_cleared => desc.wait4switch = 0,
        Field::DelayBoot if is_cleared => desc.delay_boot = 0,
        // Nor can it unset the memory, which would then overrule the memory per GPU.
        Field::Memory if is_cleared => desc.pn_min_memory = memory_of_gpus(job).unwrap_or(NO_VAL64),
        _ => {}
    }
}

/// Keeps of a list of sizes (`-N2,4,8`) those within the job's range. Without its least size, the list goes.
///
/// # Safety
/// The strings of `desc` come from Slurm's allocator.
unsafe fn trim_sizes(desc: &mut sys::job_desc_msg_t, job: &Job) {
    let Some(list) = abi::size_list(desc).filter(|list| !list.is_null()) else { return };
    // SAFETY: the caller's contract.
    let sizes = unsafe { c_text::read(*list) }.zip(job.max_nodes).and_then(|(list, most)| sizes(&list, most));
    let sizes = sizes.filter(|sizes| sizes.first() == job.min_nodes.as_ref());
    let trimmed = sizes.as_ref().map(|sizes| Vec::from_iter(sizes.iter().map(u32::to_string)).join(","));
    // SAFETY: the caller's contract.
    unsafe { c_text::replace(list, trimmed.as_deref()) };
    if let Some(&largest) = sizes.as_ref().and_then(|sizes| sizes.last()) {
        desc.max_nodes = largest;
    }
}

/// The sizes up to `most` of a list such as `1,4-6` or `2-8:2`, in order.
fn sizes(list: &str, most: u32) -> Option<Vec<u32>> {
    /// Slurm takes no list with a larger size.
    const LARGEST: u32 = 16_384;
    let mut sizes = BTreeSet::new();
    for item in list.split(',').take(LARGEST as usize) {
        let (range, step) = item.split_once(':').unwrap_or((item, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let [first, last, step] = [first, last, step].map(|number| number.parse::<u32>().ok());
        // Slurm's own lists ascend, and a list that does not would cost its length times its sizes.
        let first = first.filter(|first| sizes.last() < Some(first))?;
        sizes.extend((first..=last?.min(most).min(LARGEST)).step_by(step?.max(1) as usize));
    }
    Some(sizes.into_iter().collect())
}

/// The memory of a node that `--mem-per-gpu` amounts to.
fn memory_of_gpus(job: &Job) -> Option<u64> {
    let each = job.memory_per_gpu?.checked_mul(Asked::of(job).ok()?.gpus_per_node)?;
    (1..MEM_PER_CPU).contains(&each).then_some(each)
}

// The forms that `job::fields` names. For each that is unsafe, the slot is null or from Slurm's allocator.

use self::{count as number, nice as site_factor, text as input, text as lower_case, time as least_time};

/// In an update, null means "unchanged" and the empty string "none".
unsafe fn text(slot: &mut *mut c_char, value: Option<&Text>, absent: Absent) {
    // SAFETY: the caller's contract.
    unsafe { c_text::replace(slot, value.map(Text::as_str).or((absent == Absent::Cleared).then_some(""))) }
}

unsafe fn tres(slot: &mut *mut c_char, list: Option<&TresList>, absent: Absent) {
    // SAFETY: the caller's contract.
    unsafe { text(slot, list.map(|list| tres::print(list, |_| true, Text::default())).as_ref(), absent) }
}

unsafe fn per_gpu(slot: &mut *mut c_char, amount: Option<&u64>, absent: Absent) {
    // SAFETY: the caller's contract.
    unsafe { text(slot, amount.copied().map(tres::print_per_gpu).as_ref(), absent) }
}

unsafe fn cpus_per_gpu(slot: &mut *mut c_char, cpus: Option<&u32>, absent: Absent) {
    // SAFETY: the caller's contract.
    unsafe { per_gpu(slot, cpus.copied().map(u64::from).as_ref(), absent) }
}

fn count(slot: &mut u32, count: Option<&u32>, _: Absent) {
    *slot = count.map_or(NO_VAL, |&count| count.min(NO_VAL - 1));
}

fn small_count(slot: &mut u16, count: Option<&u32>, _: Absent) {
    *slot = count.map_or(NO_VAL16, |&count| count.min(u32::from(NO_VAL16) - 1) as u16);
}

fn memory(slot: &mut u64, memory: Option<&Memory>, _: Absent) {
    *slot = match memory {
        Some(&Memory::PerNode(each)) => each.min(MEM_PER_CPU - 1),
        Some(&Memory::PerCpu(each)) => each.min(MEM_PER_CPU - 3) | MEM_PER_CPU,
        None => NO_VAL64,
    };
}

fn time(slot: &mut u32, time: Option<&TimeLimit>, _: Absent) {
    *slot = match time {
        Some(&TimeLimit::Minutes(minutes)) => minutes.min(NO_VAL - 1),
        Some(TimeLimit::Unlimited) => sys::INFINITE,
        None => NO_VAL,
    };
}

fn sharing(slot: &mut u16, sharing: Option<&Sharing>, _: Absent) {
    *slot = SHARING.iter().position(|kind| Some(kind) == sharing).map_or(NO_VAL16, |number| number as u16);
}

fn nice(slot: &mut u32, nice: Option<&i32>, _: Absent) {
    *slot = nice.map_or(NO_VAL, |&nice| sys::NICE_OFFSET.wrapping_add_signed(nice));
}

fn switch(slot: &mut u16, on: Option<&bool>, _: Absent) {
    *slot = on.map_or(NO_VAL16, |&on| on.into());
}

fn flag(slot: &mut u16, on: Option<&bool>, _: Absent) {
    *slot = (on == Some(&true)).into();
}

/// An update takes only the throttle.
unsafe fn array(slot: &mut *mut c_char, indexes: Option<&Text>, absent: Absent) {
    let throttle = indexes.map(|indexes| Text::new(indexes.split_once('%').map_or("0", |split| split.1)));
    // SAFETY: the caller's contract.
    unsafe {
        text(slot, if absent == Absent::Cleared { throttle.as_ref() } else { indexes }, Absent::LeftOut)
    }
}

fn disk(slot: &mut u32, megabytes: Option<&u64>, absent: Absent) {
    count(slot, megabytes.map(|&megabytes| u32::try_from(megabytes).unwrap_or(u32::MAX)).as_ref(), absent);
}

fn moment(slot: &mut i64, seconds: Option<&i64>, _: Absent) {
    *slot = seconds.copied().unwrap_or(0);
}

fn mail_events(slot: &mut u16, events: Option<&Text>, absent: Absent) {
    let bits = places(MAIL_EVENTS, events).fold(0, |bits, place| bits | 1 << place);
    *slot = if events.is_none() && absent == Absent::LeftOut { NO_VAL16 } else { bits };
}

fn job_flags(slot: &mut u64, flags: Option<&Text>, _: Absent) {
    let others = FLAG_BITS.iter().fold(*slot, |bits, bit| bits & !bit);
    *slot = places(JOB_FLAGS, flags).fold(others, |bits, place| bits | FLAG_BITS[place]);
}

fn places<'a>(names: &'a [&str], list: Option<&'a Text>) -> impl Iterator<Item = usize> {
    list.into_iter()
        .flat_map(|list| list.split(','))
        .filter_map(|item| names.iter().position(|&name| name == item))
}

/// These take more than one member of the request.
fn unread<T>(_: &mut T, _: Option<&Secret>, _: Absent) {}
