//! Advice in the options of sbatch.

use crate::job::{Field, Job, sbatch};
use crate::printable;

/// The bytes of the longest help.
pub const LONGEST: usize = 1024;

/// What to type to get from `job` to `instead`. The options replace the user's own of the same name.
pub fn help(job: &Job, instead: &Job) -> Option<String> {
    let (mut new, mut dropped) = (vec![], vec![]);
    let changes = sbatch::changes(job, instead);
    let drops_spread = job.spread && !instead.spread;
    dropped.extend(drops_spread.then(|| "--spread-job".to_owned()));
    let only_adds = !drops_spread && changes.iter().all(|change| change.before.is_none());
    for change in changes {
        match change.after {
            Some(after) => new.push(after),
            None => {
                dropped.extend(change.before.and_then(|before| Some(before.split('=').next()?.to_owned())))
            }
        }
    }
    // The user may have typed a count that looks implied, and sbatch 22.05 implies another beside `-N`.
    let restates_tasks = job.tasks != instead.tasks
        || (job.defaulted.contains(Field::Tasks) && job.min_nodes != instead.min_nodes);
    let tasks = sbatch::option(instead, Field::Tasks).filter(|tasks| restates_tasks && !new.contains(tasks));
    new.extend(tasks);
    let help = match (sbatch::quoted(&new), dropped.join(" and ")) {
        (new, _) if only_adds => format!("add {new}"),
        (new, dropped) if dropped.is_empty() => format!("ask for {new}"),
        (new, dropped) if new.is_empty() => format!("leave out {dropped}"),
        (new, dropped) => format!("ask for {new}, without {dropped}"),
    };
    (help.len() <= LONGEST && !(new.is_empty() && dropped.is_empty())).then(|| printable(&help).into())
}
