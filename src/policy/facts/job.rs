//! Reads the facts about a job and its owner.

use super::{Fact, Measure, Scope, View, spelling};
use crate::cluster::{Memory, Text, TimeLimit};
use crate::gres;
use crate::job::{Bounds, Demand, Field, Identity, Sharing, licenses};
use crate::policy::value::{Evaluated, Halt, Value, fault, units};

fn text(field: &Option<Text>) -> Value<'_> {
    Value::Text(field.as_deref().unwrap_or_default())
}

pub fn minutes(limit: TimeLimit) -> Value<'static> {
    Value::Int(if let TimeLimit::Minutes(minutes) = limit { minutes.into() } else { units::UNLIMITED })
}

/// `total` shared among `parts`, rounded up; 0 if there are none.
fn each(total: u64, parts: u64) -> Value<'static> {
    Value::count(if parts == 0 { 0 } else { total.div_ceil(parts) })
}

impl<'a> Scope<'a> {
    /// The facts that most rules read are here, and the rest out of the way.
    pub fn read(&self, view: View, fact: Fact) -> Evaluated<Value<'a>> {
        Ok(match fact {
            Fact::Gpus(Measure::Asked) => Value::count(self.asked(view)?.gpus),
            Fact::Partition => Value::Text(self.place(view)?.name),
            Fact::FirstGpuType => {
                let first = self.asked(view)?.models.iter().find_map(|model| model.name.as_deref());
                Value::Text(
                    first.ok_or_else(|| {
                        fault("the job names no GPU model, so job.gpus.types has no item 0")
                    })?,
                )
            }
            Fact::TimeLimit if let Some(limit) = self.job(view).time_limit => minutes(limit),
            _ => return self.read_amount(view, fact),
        })
    }

    fn read_amount(&self, view: View, fact: Fact) -> Evaluated<Value<'a>> {
        let (job, asked) = (self.job(view), || self.asked(view));
        let bound = |measure, of: fn(&Demand) -> Bounds| self.bound(view, measure, of);
        Ok(match fact {
            Fact::Nodes => Value::count(asked()?.nodes),
            Fact::Tasks => Value::count(asked()?.tasks),
            Fact::CpusPerTask => Value::count(job.cpus_per_task.unwrap_or(1)),
            Fact::GpuTypes => {
                let named = asked()?.models.iter().filter_map(|model| model.name.as_deref());
                Value::list(self.workspace, named.map(Value::Text))?
            }
            Fact::Gpus(measure) => bound(measure, |demand| demand.gpus)?,
            Fact::GpusPerNode(Measure::Asked) => Value::count(asked()?.gpus_per_node),
            Fact::GpusPerNode(measure) => bound(measure, |demand| demand.gpus_per_node)?,
            Fact::GpuForm => Value::Text(match asked()?.carrier {
                Some(Field::TresPerJob) => "job",
                Some(Field::TresPerNode) => "node",
                Some(Field::TresPerSocket) => "socket",
                Some(Field::TresPerTask) => "task",
                Some(_) => "tasks-per-gpu",
                None => "",
            }),
            Fact::UntypedGpus => Value::count(asked()?.gpus_of(None)),
            Fact::PossibleGpuTypes => self
                .demand(view, |demand| {
                    let possible = demand.models.iter().filter(|model| model.gpus.max > 0);
                    self.workspace
                        .slice(possible.map(|model| self.workspace.text(&model.name).map(Value::Text)))
                })?
                .map(Value::List)?,
            Fact::MaxNodes => bound(Measure::Max, |demand| demand.nodes)?,
            Fact::TasksPerNode => match job.tasks_per_node {
                Some(tasks) => Value::count(tasks),
                None => each(asked()?.tasks, asked()?.nodes),
            },
            Fact::Cpus => Value::count(self.cpus(view)?),
            Fact::MaxCpus => bound(Measure::Max, |demand| demand.cpus)?,
            Fact::CpusPerNode => each(self.cpus(view)?, asked()?.nodes),
            Fact::CpusPerGpu => each(self.cpus(view)?, asked()?.gpus),
            Fact::Memory => Value::count(self.memory(view)?),
            Fact::MaxMemory => bound(Measure::Max, |demand| demand.memory)?,
            Fact::MemoryPerNode => each(self.memory(view)?, asked()?.nodes),
            Fact::MemoryPerCpu => each(self.memory(view)?, self.cpus(view)?),
            Fact::MemoryPerGpu => each(self.memory(view)?, asked()?.gpus),
            Fact::GivesMemoryPerNode | Fact::GivesMemoryPerCpu => {
                let is_per_cpu = matches!(job.memory, Some(Memory::PerCpu(_)));
                Value::Bool(job.given(Field::Memory) && is_per_cpu == (fact == Fact::GivesMemoryPerCpu))
            }
            Fact::AllMemory => Value::Bool(asked()?.memory == Some(0)),
            Fact::TimeLimit => {
                minutes(self.demand(view, |demand| demand.time)?.unwrap_or(TimeLimit::Unlimited))
            }
            Fact::TimeMin => job.time_min.map_or(Value::Int(0), minutes),
            Fact::WholeNodes => Value::Bool(self.demand(view, |demand| demand.whole_nodes)?),
            Fact::ArraySize | Fact::ArrayThrottle => {
                let (size, at_once) = spelling::array(self.walked(&job.array)?);
                Value::count(if fact == Fact::ArraySize { size } else { at_once })
            }
            _ => return self.read_choice(view, fact),
        })
    }

    fn read_choice(&self, view: View, fact: Fact) -> Evaluated<Value<'a>> {
        let (job, workspace) = (self.job(view), self.workspace);
        Ok(match fact {
            Fact::Exclusive => Value::Bool(job.sharing == Some(Sharing::Exclusive)),
            Fact::Interactive => Value::Bool(job.interactive),
            Fact::Sharing => Value::Text(match job.sharing {
                None => "",
                Some(Sharing::Exclusive) => "exclusive",
                Some(Sharing::Oversubscribe) => "oversubscribe",
                Some(Sharing::User) => "user",
                Some(Sharing::Mcs) => "mcs",
                Some(Sharing::Topo) => "topo",
            }),
            Fact::Partitions => {
                Value::list(workspace, self.places(view)?.iter().map(|place| Value::Text(place.name)))?
            }
            Fact::Account => Value::Text(self.account(view)?),
            Fact::Qos => Value::Text(self.qos(view)?),
            Fact::Reservation => text(&job.reservation),
            Fact::Constraint => text(&job.constraint),
            Fact::Features => {
                Value::list(workspace, spelling::features(self.walked(&job.constraint)?).map(Value::Text))?
            }
            Fact::Prefer => text(&job.prefer),
            Fact::Licenses => self.tally(licenses(self.walked(&job.licenses)?), i64::saturating_add)?,
            Fact::Gres => self.other_gres(view)?,
            Fact::RequiredNodes => text(&job.required_nodes),
            Fact::ExcludedNodes => text(&job.excluded_nodes),
            Fact::WorkDir => text(&job.work_dir),
            Fact::Name => text(&job.name),
            Fact::Comment => text(&job.comment),
            Fact::Wckey => text(&job.wckey),
            Fact::Dependency => text(&job.dependency),
            Fact::Nice => Value::count(job.nice.unwrap_or(0)),
            Fact::Requeue => Value::Bool(job.requeue != Some(false)),
            Fact::Array => Value::Bool(job.array.is_some()),
            Fact::Heterogeneous => Value::Bool(job.component.is_some()),
            Fact::IsUpdate => Value::Bool(self.case.submission.update.is_some()),
            Fact::Uid => Value::count(job.uid),
            Fact::UserName => Value::Text(&self.identity()?.name),
            Fact::Group => Value::Text(self.identity()?.groups.first().map_or("", Text::as_str)),
            Fact::Groups => {
                Value::list(workspace, self.identity()?.groups.iter().map(|group| Value::Text(group)))?
            }
            Fact::DefaultAccount => {
                Value::Text(workspace.text(&self.case.owner.default_account().unwrap_or_default())?)
            }
            _ => return self.read_site(view, fact),
        })
    }

    pub fn gpus_of_type(&self, view: View, measure: Measure, model: &str) -> Evaluated<Value<'a>> {
        match measure {
            Measure::Asked => Ok(Value::count(self.asked(view)?.gpus_of(Some(model)))),
            _ => self.bound(view, measure, |demand| demand.gpus_of(model)),
        }
    }

    fn bound(
        &self,
        view: View,
        measure: Measure,
        of: impl FnOnce(&Demand) -> Bounds,
    ) -> Evaluated<Value<'a>> {
        self.demand(view, of)
            .map(|bounds| Value::count(if measure == Measure::Min { bounds.min } else { bounds.max }))
    }

    fn cpus(&self, view: View) -> Evaluated<u64> {
        let asked = self.asked(view)?;
        if asked.gpus == 0 || self.given(view, Field::CpusPerTask | Field::CpusPerGpu) {
            return Ok(asked.cpus);
        }
        let default = self.known_partition(view)?.and_then(|partition| partition.default_cpus_per_gpu);
        Ok(asked.cpus.max(asked.gpus.saturating_mul(default.unwrap_or(0))))
    }

    fn memory(&self, view: View) -> Evaluated<u64> {
        let (job, asked) = (self.job(view), self.asked(view)?);
        let memory = match (asked.memory, job.memory) {
            (Some(0), _) => None,
            // The partition's default may add CPUs.
            (Some(given), Some(Memory::PerCpu(each))) if job.given(Field::Memory) => {
                return Ok(given.max(each.saturating_mul(self.cpus(view)?)));
            }
            (Some(given), _) => return Ok(given),
            (None, _) => {
                let Some(partition) = self.known_partition(view)? else { return Ok(0) };
                if let Some(each) = partition.default_memory_per_gpu.filter(|_| asked.gpus > 0) {
                    return Ok(each.saturating_mul(asked.gpus));
                }
                partition.default_memory
            }
        };
        match memory {
            Some(Memory::PerNode(each @ 1..)) => Ok(each.saturating_mul(asked.nodes)),
            Some(Memory::PerCpu(each @ 1..)) => Ok(each.saturating_mul(self.cpus(view)?)),
            // All the memory of the nodes.
            _ => self.demand(view, |demand| demand.memory.max),
        }
    }

    /// A text of the job's that is about to be read from end to end.
    fn walked(&self, field: &'a Option<Text>) -> Evaluated<&'a str> {
        let text = text(field).text();
        self.workspace.charge_text(text.len()).map(|()| text)
    }

    fn account(&self, view: View) -> Evaluated<&'a str> {
        let owner = self.case.owner;
        // The owner keeps a copy for each partition.
        self.walked(&self.job(view).account)?;
        match self.job(view).account.as_deref() {
            Some(named) if !owner.drops_account(named, self.place_name(view)?) => Ok(named),
            _ => self.workspace.text(&owner.default_account().unwrap_or_default()),
        }
    }

    fn qos(&self, view: View) -> Evaluated<&'a str> {
        if let Some(named) = self.named_qos(view) {
            return self.walked(&self.job(view).qos).map(|_| named);
        }
        let account = Some(self.account(view)?).filter(|account| !account.is_empty());
        self.workspace.text(&self.case.owner.default_qos(account, self.place_name(view)?).unwrap_or_default())
    }

    /// Accounts may differ by partition, but a job with no partition left still has one.
    fn place_name(&self, view: View) -> Evaluated<&'a str> {
        if self.job(view).has_no_partition_left() { Ok("") } else { Ok(self.place(view)?.name) }
    }

    fn identity(&self) -> Evaluated<&'a Identity> {
        self.case.owner.identity().ok_or_else(|| Box::new(Halt::NotYetKnown))
    }

    /// The job's total of each GRES other than GPUs.
    fn other_gres(&self, view: View) -> Evaluated<Value<'a>> {
        let (job, asked) = (self.job(view), self.asked(view)?);
        let sockets = asked.nodes.saturating_mul(job.sockets_per_node.unwrap_or(1).into());
        let mut totals = vec![];
        for (list, times) in [
            (&job.tres_per_job, 1),
            (&job.tres_per_node, asked.nodes),
            (&job.tres_per_socket, sockets),
            (&job.tres_per_task, asked.tasks),
        ] {
            let items = gres::items(self.walked(list)?).collect::<Result<Vec<_>, _>>().map_err(fault)?;
            let others = items.iter().filter(|item| !item.is_gpu() && item.name != "cpu" && item.count > 0);
            let sums = self.tally(
                others.map(|item| (item.name, item.count.saturating_mul(times))),
                i64::saturating_add,
            )?;
            totals.extend(
                sums.items()
                    .filter_map(|name| Some((name.text(), sums.get(name.text())?.int().unsigned_abs()))),
            );
        }
        self.tally(totals.into_iter(), i64::max)
    }

    /// A map from each name to its counts, combined.
    pub(super) fn tally(
        &self,
        counts: impl Iterator<Item = (&'a str, u64)>,
        combine: fn(i64, i64) -> i64,
    ) -> Evaluated<Value<'a>> {
        let mut map = bumpalo::collections::Vec::<(&str, Value)>::new_in(&self.workspace.arena);
        for (name, count) in counts {
            self.workspace.charge(1 + map.len())?;
            match map.iter_mut().find(|entry| entry.0 == name) {
                Some(entry) => entry.1 = Value::Int(combine(entry.1.int(), Value::count(count).int())),
                None => map.push((name, Value::count(count))),
            }
        }
        Ok(Value::Map(map.into_bump_slice()))
    }
}
