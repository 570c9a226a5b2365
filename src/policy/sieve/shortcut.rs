//! Accepts a plain job by one chain of probes, which also makes the simple rewrites.
//!
//! It only ever says that [`decide`](crate::policy::decide) would accept the job without a word, and
//! with which new values. Whatever it cannot tell, it leaves to `decide`.

use std::ops::Range;

use smallvec::SmallVec;

use super::{END, GIVEN, Gauge, Gauges, NO_MODEL, Probe, UNKNOWN};
use crate::cluster::Text;
use crate::job::{Sketch, Touch};

/// The gauges after those of the sieve hold new values. Texts are places among the words.
pub(super) const MEMORY_PER_GPU: u8 = Gauge::Given as u8 + GIVEN.len() as u8;
pub(super) const ACCOUNT: u8 = MEMORY_PER_GPU + 1;
pub(super) const QOS: u8 = ACCOUNT + 1;
pub(super) const COMMENT: u8 = QOS + 1;

/// The gauges whose new values go into the request.
const TOUCHED: u32 = 1 << Gauge::FirstModel as u8
    | 1 << Gauge::OnlyPartition as u8
    | 1 << Gauge::TimeLimit as u8
    | 0b1111 << MEMORY_PER_GPU;

/// A policy, as far as it concerns plain jobs on one cluster.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct Shortcut {
    /// Where the chain starts for a job without GPUs, and for one with them.
    pub(super) starts: [u16; 2],
    /// The words that are partitions which take jobs, and those that are models which nodes have.
    pub(super) partitions: Range<u16>,
    pub(super) models: Range<u16>,
    pub(super) default_partition: i64,
    pub(super) words: SmallVec<[Text; 12]>,
    pub(super) probes: SmallVec<[Probe; 64]>,
}

impl Shortcut {
    /// Whether the policy accepts `job` in silence. Only then does `touch` get each new value.
    #[inline(always)]
    pub fn settle(&self, job: &Sketch, mut touch: impl FnMut(Touch)) -> bool {
        let mut gauges = Gauges::UNKNOWN;
        if self.read(job, &mut gauges).is_none() {
            return false;
        }
        let (probes, mut at) = (self.probes.as_slice(), self.starts[usize::from(job.gpus > 0)]);
        let (mut sure, mut stored) = (true, 0_u32);
        while let Some(probe) = probes.get(usize::from(at)) {
            let (sides, known) = probe.sides(&gauges);
            at = probe.next[usize::from(probe.holds(sides))];
            let [left, right] = probe.stores.map(|gauge| usize::from(gauge) % 32);
            (gauges.0[left], gauges.0[right]) = sides.into();
            (sure, stored) = (sure & known, stored | 1 << right);
        }
        let settled = sure && at == END;
        stored &= if settled { TOUCHED } else { 0 };
        while stored != 0 {
            let gauge = stored.trailing_zeros() as u8;
            touch(self.touch(gauge, gauges.0[usize::from(gauge)] as u32));
            stored &= stored - 1;
        }
        settled
    }

    /// `None` for a model or a partition that only `decide` can deal with.
    #[inline(never)]
    fn read(&self, job: &Sketch, gauges: &mut Gauges) -> Option<()> {
        let is_typed = !job.model.is_empty();
        let model = self.find(job.model, &self.models, UNKNOWN)?;
        gauges.0[..usize::from(MEMORY_PER_GPU)].copy_from_slice(&[
            1,
            job.gpus.into(),
            (job.gpus * u32::from(!is_typed)).into(),
            job.nodes.into(),
            job.tasks.into(),
            job.cpus_per_task.into(),
            job.minutes.map_or(UNKNOWN, i64::from),
            job.exclusive.into(),
            job.interactive.into(),
            is_typed.into(),
            model,
            if is_typed { model } else { NO_MODEL },
            self.find(job.partition, &self.partitions, self.default_partition)?,
            (!job.partition.is_empty()).into(),
            job.minutes.is_some().into(),
            job.has_memory.into(),
            job.has_account.into(),
            job.has_qos.into(),
            job.has_comment.into(),
        ]);
        Some(())
    }

    #[inline(always)]
    fn find(&self, name: &[u8], among: &Range<u16>, unnamed: i64) -> Option<i64> {
        if name.is_empty() {
            return Some(unnamed);
        }
        let words = self.words.get(among.start.into()..among.end.into())?;
        for (at, word) in (i64::from(among.start)..).zip(words) {
            if word.as_bytes() == name {
                return Some(at);
            }
        }
        None
    }

    #[inline(always)]
    fn touch(&self, gauge: u8, value: u32) -> Touch<'_> {
        let word = self.words.get(value as usize).map_or("", Text::as_str);
        match gauge {
            MEMORY_PER_GPU => Touch::MemoryPerGpu(value),
            ACCOUNT => Touch::Account(word),
            QOS => Touch::Qos(word),
            COMMENT => Touch::Comment(word),
            _ if gauge == Gauge::TimeLimit as u8 => Touch::Minutes(value),
            _ if gauge == Gauge::FirstModel as u8 => Touch::Model(word),
            _ => Touch::Partition(word),
        }
    }
}
