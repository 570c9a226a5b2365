//! Whether a job can be confined, and if not, which rule to refuse it by.

use super::search::Search;
use super::spread::spread_breaks;
use crate::job::{Fields, Job};
use crate::policy::facts::Counts;
use crate::policy::rule::Rule;
use crate::policy::search::Trials;
use crate::policy::value::EvalError;

pub enum Plan<'a> {
    /// The decision stands.
    Leave,
    /// A rule needs a fact that is not yet known.
    Wait,
    /// A rule fails on the job as it may be spread.
    Fail(String),
    Narrow(Box<Confined<'a>>),
    /// The rule passes the job as it asks, but not as it may be spread, and no narrowing helps.
    RefuseSpread(&'a Rule, Box<Job>),
    /// The job is refused, but narrowing would have met the rules of these names. Another is the reason.
    Skip(Vec<u16>),
}

pub struct Confined<'a> {
    pub job: Job,
    pub changed: Fields,
    /// What the job is confined to, in words.
    pub limits: String,
    /// The rules that would have refused it.
    pub rules: Vec<&'a Rule>,
}

/// `job` has had its rewrites. With `is_refused`, a rule has refused it.
pub fn plan<'a>(trials: &Trials<'a>, job: &Job, is_refused: bool) -> Plan<'a> {
    let as_asked = || trials.refusing(job, &Counts::default(), |_| true, usize::MAX);
    let mut broken = match is_refused.then(as_asked) {
        None => vec![],
        Some(Ok(broken)) if !broken.is_empty() => broken,
        Some(Err(error)) if *error == EvalError::NotYetKnown => return Plan::Wait,
        Some(_) => return Plan::Leave,
    };
    let names_before = |broken: &[(usize, &Rule)], end| {
        Plan::Skip(broken.iter().filter(|(place, _)| *place < end).map(|(_, rule)| rule.name).collect())
    };
    if let Some(&(strict, _)) = broken.iter().find(|(_, rule)| !rule.confines) {
        return if broken[0].0 == strict { Plan::Leave } else { names_before(&broken, strict) };
    }
    let spread = match spread_breaks(trials, job, usize::MAX).map_err(|error| *error) {
        Err(EvalError::NotYetKnown) => return Plan::Wait,
        Err(EvalError::Failed(cause)) if !is_refused => return Plan::Fail(cause),
        spread => spread.ok().flatten(),
    };
    if !is_refused && spread.is_none() {
        return Plan::Leave;
    }
    let mut search = Search::new(trials, job);
    match (search.best(), spread) {
        (Some(narrowed), spread) => {
            broken.extend(spread.into_iter().flat_map(|(rules, _)| rules));
            broken.sort_by_key(|(place, _)| *place);
            let rules = broken.into_iter().map(|(_, rule)| rule).collect();
            Plan::Narrow(Box::new(Confined {
                job: narrowed.job,
                changed: narrowed.changed,
                limits: narrowed.limits,
                rules,
            }))
        }
        (None, Some((rules, job))) if !is_refused => Plan::RefuseSpread(rules[0].1, Box::new(job)),
        (None, _) if broken.first().is_some_and(|(place, _)| *place < search.furthest) => {
            names_before(&broken, search.furthest)
        }
        (None, _) => Plan::Leave,
    }
}
