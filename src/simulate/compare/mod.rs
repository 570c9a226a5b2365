//! Sends the same requests through a `job_submit.lua` and through a policy, and groups what differs.

mod difference;
pub mod generate;
pub mod literals;
pub mod lua;
mod options;
pub mod report;

use std::collections::BTreeMap;

use self::difference::Difference;
use self::report::{Example, Report};
use super::scenario::{self, Scenario};
use crate::policy::Policy;
use crate::sandbox::Result;
use crate::sandbox::capture::Capture;

/// How often an example is made shorter. Each round takes out one option.
const ROUNDS: usize = 6;

/// The examples of further causes stay as they were found.
const MOST_SHORTENED: usize = 40;

pub struct Comparison<'a> {
    pub policy: &'a Policy,
    /// The sandbox without the script, and the one with it.
    pub plain: &'a Capture,
    pub scripted: &'a Capture,
}

/// The requests that differ for one cause.
struct Group {
    count: usize,
    shortest: Scenario,
    difference: Difference,
}

impl Comparison<'_> {
    /// Calls `sent` twice for each scenario.
    pub fn run(&self, scenarios: &[Scenario], sent: &dyn Fn()) -> Result<Report> {
        let mut report = Report::default();
        report.note_blocked(lua::loaded(self.scripted)?);
        let mut groups = BTreeMap::<String, Group>::new();
        for (scenario, found) in scenarios.iter().zip(self.differences(scenarios, &mut report, sent)?) {
            let Some(found) = found else {
                report.unsent += 1;
                continue;
            };
            report.total += 1;
            report.different += usize::from(!found.is_empty());
            for difference in found {
                let new = Group { count: 0, shortest: scenario.clone(), difference: difference.clone() };
                let group = groups.entry(difference.cause.clone()).or_insert(new);
                group.count += 1;
                group.offer(scenario, difference);
            }
        }
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by_key(|group| std::cmp::Reverse(group.count));
        let shortened = groups.len().min(MOST_SHORTENED);
        self.shorten(&mut groups[..shortened])?;
        report.examples = groups
            .into_iter()
            .map(|group| Example::new(group.count, &group.shortest, group.difference))
            .collect();
        Ok(report)
    }

    /// `None` for a request that Slurm's client does not send.
    fn differences(
        &self,
        scenarios: &[Scenario],
        report: &mut Report,
        sent: &dyn Fn(),
    ) -> Result<Vec<Option<Vec<Difference>>>> {
        // A job is queued only for the sake of its update.
        let mut scenarios = scenarios.to_vec();
        scenarios.iter_mut().for_each(|each| {
            (each.request.unfiltered, each.request.is_trial) = (true, each.update.is_empty())
        });
        let replies = lua::play(&scenarios, self.scripted, sent)?;
        let played = scenario::play(&scenarios, self.policy, self.plain, sent)?;
        let compare =
            |((submitted, updated), played): ((lua::Reply, Option<lua::Reply>), scenario::Played)| {
                report
                    .note_blocked(updated.iter().chain([&submitted]).flat_map(|reply| reply.blocked.clone()));
                let found =
                    difference::between(&submitted, played.submitted.as_ref().ok()?, self.policy, "job");
                Some(match (updated, played.updated) {
                    (Some(reply), Some(Ok(judged))) if found.is_empty() => {
                        difference::between(&reply, &judged, self.policy, "update")
                    }
                    _ => found,
                })
            };
        Ok(replies.into_iter().zip(played).map(compare).collect())
    }

    fn shorten(&self, groups: &mut [Group]) -> Result<()> {
        let mut open = Vec::from_iter(0..groups.len());
        for _ in 0..ROUNDS {
            let candidates = open
                .iter()
                .flat_map(|&at| shorter(&groups[at].shortest).into_iter().map(move |each| (at, each)));
            let (places, candidates): (Vec<_>, Vec<_>) = candidates.unzip();
            let found = self.differences(&candidates, &mut Report::default(), &|| ())?;
            open.clear();
            for ((at, candidate), found) in places.into_iter().zip(&candidates).zip(found) {
                let same = found.into_iter().flatten().find(|each| each.cause == groups[at].difference.cause);
                open.extend(same.is_some_and(|same| groups[at].offer(candidate, same)).then_some(at));
            }
            open.dedup();
        }
        Ok(())
    }
}

impl Group {
    /// Takes `scenario` as the example, if it is the shorter.
    fn offer(&mut self, scenario: &Scenario, difference: Difference) -> bool {
        let length = |scenario: &Scenario| scenario.line().len() + report::circumstances(scenario).len();
        let is_shorter = length(scenario) < length(&self.shortest);
        if is_shorter {
            (self.shortest, self.difference) = (scenario.clone(), difference);
        }
        is_shorter
    }
}

/// `scenario` without each of its options in turn, without its script, and from an ordinary user.
fn shorter(scenario: &Scenario) -> Vec<Scenario> {
    let changed = |change: &dyn Fn(&mut Scenario)| {
        let mut other = scenario.clone();
        change(&mut other);
        other
    };
    let words = &scenario.request.arguments;
    let is_option = |at: usize| words.get(at).map(|word| word.to_string_lossy().starts_with('-'));
    let without = |at: usize| {
        let has_value = is_option(at + 1) == Some(false) && !words[at].to_string_lossy().contains('=');
        changed(&|other| drop(other.request.arguments.drain(at..=at + usize::from(has_value))))
    };
    let plainer = [
        changed(&|other| (other.request.script, other.request.environment) = Default::default()),
        changed(&|other| other.user = other.user.ordinary()),
    ];
    (0..words.len())
        .filter(|&at| is_option(at) == Some(true))
        .map(without)
        .chain(plainer)
        .filter(|other| other != scenario)
        .collect()
}
