//! Which of the node's GPUs a job holds.

use std::env;

use super::notify::{self, Host};
use super::state::State;
use crate::devices::{Counts, Gpu, Inventory, Report, UNTYPED, Verdict, count, is_share};
use crate::gres;
use crate::hostlist::HostList;
use crate::record::grant::{Grant, Phase};
use crate::slurm::query::Jobs;
use crate::slurm::spank::Job;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Holding {
    /// Slurm's indexes.
    pub positions: Vec<usize>,
    /// Whole GPUs by type, if the controller was asked.
    granted: Option<Counts>,
    share: Option<String>,
    doubt: Option<String>,
}

/// The numbers in the prolog's `SLURM_JOB_GPUS`. None for a job without GPUs.
pub(super) fn numbers() -> Vec<u32> {
    env::var("SLURM_JOB_GPUS")
        .unwrap_or_default()
        .split(',')
        .filter_map(|number| number.parse().ok())
        .collect()
}

impl Holding {
    /// `None` if the job turns out to hold no GPU here.
    pub fn find(job: Job, node: &str, numbers: &[u32], state: &State) -> Option<Self> {
        let listed =
            Self::listed(numbers, &env::var("CUDA_VISIBLE_DEVICES").unwrap_or_default(), &state.inventory);
        if state.inventory.environment_suffices() && !state.has_unnamed_gpus {
            return Some(listed);
        }
        let holding = notify::ask(Host::Job, || detail(job.id, node))
            .and_then(|detail| Self::detailed(&detail, &listed, &state.inventory));
        match holding {
            Ok(holding)
                if holding.granted.as_ref().is_some_and(|granted| !granted.is_empty())
                    || holding.share.is_some() =>
            {
                Some(holding)
            }
            _ if numbers.is_empty() => None,
            Ok(_) => Some(Self { doubt: Some("slurmctld lists no GPU for the job".into()), ..listed }),
            Err(cause) => Some(Self { doubt: Some(cause), ..listed }),
        }
    }

    /// Where Slurm detects the GPUs itself, `visible` names them by UUID, which beats any numbering.
    fn listed(numbers: &[u32], visible: &str, inventory: &Inventory) -> Self {
        let by_uuid = |uuid| inventory.slots.iter().position(|slot| slot.uuid.as_deref() == Some(uuid));
        let by_uuids = visible.split(',').map(by_uuid).collect::<Option<Vec<_>>>();
        let positions = by_uuids.filter(|found| found.len() == numbers.len());
        Self { positions: positions.unwrap_or_else(|| inventory.positions(numbers)), ..Self::default() }
    }

    /// `detail` is the controller's word, such as `gpu:a100:2(IDX:0-1),gpu:h100:0(IDX:)`.
    fn detailed(detail: &str, listed: &Self, inventory: &Inventory) -> Result<Self, String> {
        let (mut holding, mut granted) = (Self::default(), Counts::new());
        for item in gres::items(detail) {
            let item = item.map_err(|error| format!("cannot read the grant {detail}: {error}"))?;
            if item.count > 0 && item.is_gpu() {
                *granted.entry(item.model.unwrap_or(UNTYPED).into()).or_default() += item.count;
                let positions = inventory.positions(&item.indexes().unwrap_or_default());
                let is_of_type = |&position: &usize| {
                    let agree = |(stated, own): (&str, &String)| own.eq_ignore_ascii_case(stated);
                    inventory
                        .slots
                        .get(position)
                        .is_some_and(|slot| item.model.zip(slot.kind.as_ref()).is_none_or(agree))
                };
                if positions.len() as u64 == item.count && positions.iter().all(is_of_type) {
                    holding.positions.extend(positions);
                } else {
                    holding.doubt = Some(format!("cannot tell which devices {} means", &detail[item.span]));
                }
            } else if item.count > 0 && is_share(item.name) {
                holding.share = Some(format!("{}:{}", item.name, item.count));
                holding.positions.extend(&listed.positions);
            }
        }
        holding.positions.sort_unstable();
        holding.positions.dedup();
        Ok(Self { granted: Some(granted), ..holding })
    }

    /// `doubt` is why the health of the GPUs is not known.
    pub fn grant(&self, job: Job, report: &Report, doubt: Option<String>) -> Grant {
        let unknown = |position| Gpu {
            index: Some(position),
            kind: UNTYPED.into(),
            verdict: Verdict::Unverified,
            cause: report
                .failures
                .first()
                .cloned()
                .or_else(|| Some(format!("no GPU number {position} is configured here"))),
            ..Gpu::default()
        };
        let gpu =
            |&position: &usize| report.devices.get(position).cloned().unwrap_or_else(|| unknown(position));
        let mut devices: Vec<_> = self.positions.iter().map(gpu).collect();
        for gpu in devices.iter_mut().filter(|gpu| gpu.verdict == Verdict::Ok && doubt.is_some()) {
            (gpu.verdict, gpu.cause) = (Verdict::Unverified, doubt.clone());
        }
        let least = if self.doubt.is_some() { Verdict::Unverified } else { Verdict::Ok };
        // Some releases name no type for a request that named none.
        let stated =
            self.granted.clone().filter(|granted| !granted.contains_key(UNTYPED) || self.doubt.is_some());
        Grant {
            job_id: job.id,
            uid: job.uid,
            user: env::var("SLURM_JOB_USER").ok(),
            phase: Phase::Start,
            granted: stated.unwrap_or_else(|| count(devices.iter().map(|gpu| gpu.kind.as_str()))),
            share: self.share.clone(),
            detected: report.detected.clone(),
            verdict: Gpu::worst(&devices).max(least),
            devices,
            doubt: self.doubt.clone(),
        }
    }
}

/// What the controller granted `job` on `node`; empty if it holds no GRES.
fn detail(job: u32, node: &str) -> Result<String, String> {
    let jobs = Jobs::load_one(job).map_err(|error| error.to_string())?;
    let found = jobs.iter().find(|found| found.id() == job).ok_or("slurmctld no longer has the job")?;
    let nodes = HostList::parse(&found.nodes()).map_err(|error| error.to_string())?;
    let position = nodes.position(node).ok_or("slurmctld does not list this node for the job")?;
    Ok(found.grants().nth(position).unwrap_or_default().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::devices::Slot;

    fn inventory() -> Inventory {
        let slot = |(kind, uuid): (&str, &str)| Slot {
            kind: Some(kind.into()),
            uuid: Some(uuid.into()),
            ..Slot::default()
        };
        let slots = [("a100", "GPU-a"), ("a100", "GPU-b"), ("h100", "GPU-c")].map(slot).into();
        Inventory { slots, ..Inventory::default() }
    }

    #[test]
    fn a_uuid_beats_a_number() {
        assert_eq!(Holding::listed(&[0, 1], "GPU-c,GPU-a", &inventory()).positions, [2, 0]);
        assert_eq!(Holding::listed(&[0, 1], "0,1", &inventory()).positions, [0, 1]);
    }

    #[test]
    fn a_numbering_that_contradicts_the_controller_is_doubted() {
        let read = |detail| Holding::detailed(detail, &Holding::default(), &inventory()).unwrap();
        let agreed = read("gpu:a100:2(IDX:0,1),gpu:h100:0(IDX:)");
        assert_eq!((agreed.positions, agreed.doubt), (vec![0, 1], None));
        let contradicted = read("gpu:h100:1(IDX:0)");
        assert!(contradicted.positions.is_empty() && contradicted.doubt.is_some());
    }
}
