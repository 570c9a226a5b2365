//! Other clusters, which slurmdbd knows of.

use std::ptr;

use super::raw::{copy, list_items};
use super::{Error, rpc};
use crate::cluster::Text;
use crate::slurm::{sys, text};

/// One of slurmdbd's records. It is never freed, as a call that was given up on may still use it.
struct Record(*mut sys::slurmdb_cluster_rec_t);

// SAFETY: the record belongs to no thread.
unsafe impl Send for Record {}

/// A cluster's name, and what it said.
pub type Answer<T> = (Text, Result<T, Error>);

/// Runs `ask` for each of `names`, or for every cluster if the name is `all`, with its questions
/// going to that cluster. Only the command may do this: it redirects the whole process.
///
/// A name that slurmdbd has no running cluster for gets an error in place of an answer.
pub fn on_clusters<T>(
    names: &[String],
    mut ask: impl FnMut() -> Result<T, Error>,
) -> Result<Vec<Answer<T>>, Error> {
    let known = known_clusters()?;
    let all = names.iter().any(|name| name.eq_ignore_ascii_case("all"));
    let names: Vec<Text> = match all {
        true => known.iter().map(|(name, _)| name.clone()).collect(),
        false => names.iter().map(|name| name.to_lowercase().into()).collect(),
    };
    let answers = names.into_iter().map(|name| {
        let Some((_, record)) = known.iter().find(|(known, _)| *known == name) else {
            let known: Vec<_> = known.iter().map(|(name, _)| name.as_str()).collect();
            let message =
                format!("slurmdbd knows no running cluster of this name, only {}", known.join(", "));
            return (name, Err(Error::Setup(message)));
        };
        (name, record.redirecting(&mut ask))
    });
    Ok(answers.collect())
}

impl Record {
    /// Runs `ask` with every question going to this cluster.
    fn redirecting<T>(&self, ask: impl FnOnce() -> T) -> T {
        // SAFETY: libslurm reads this variable, which holds null or a record that is never freed.
        unsafe { *sys::working_cluster_rec() = self.0 };
        let answer = ask();
        // SAFETY: null stands for the local cluster.
        unsafe { *sys::working_cluster_rec() = ptr::null_mut() };
        answer
    }
}

fn known_clusters() -> Result<Vec<(Text, Record)>, Error> {
    // SAFETY: `connect` has filled in the configuration, which the command never changes.
    let storage = unsafe { copy((*sys::slurm_conf()).accounting_storage_type) };
    if !storage.ends_with("slurmdbd") {
        return Err(Error::Setup(
            "other clusters are found through slurmdbd, which slurm.conf does not use".into(),
        ));
    }
    // SAFETY: the name ends in NUL and is only read; the result is null or a list of records.
    let known: Vec<_> = rpc::bounded("the clusters from slurmdbd", || unsafe {
        let list = sys::slurmdb_get_info_cluster(text::c_string("all").as_ptr().cast_mut());
        let records = list_items::<sys::slurmdb_cluster_rec_t>(list.cast());
        Ok(records.into_iter().map(|record| (copy((*record).name), Record(record))).collect())
    })?;
    if known.is_empty() {
        return Err(Error::Setup("slurmdbd cannot be reached, or knows no running cluster".into()));
    }
    Ok(known)
}
