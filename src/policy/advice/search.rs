//! Tries variants of a refused request, and amounts for each.

use super::dials::{Dial, dials};
use super::update::SPELT;
use super::valid::{is_valid, settle};
use super::variants::{Variant, variants};
use crate::cluster::Text;
use crate::job::{Asked, Field, Fields, Job, Submission};
use crate::policy::confine::spread_breaks;
use crate::policy::decision::{Outcome, Verdict};
use crate::policy::facts::{Counts, Inputs};
use crate::policy::run::{Options, Run};
use crate::policy::search::edits::put_nodes;
use crate::policy::search::{Fit, Nodes, Trials, largest};

struct Search<'a> {
    trials: &'a Trials<'a>,
    nodes: Nodes<'a>,
    /// The partitions in which the user's own request could start.
    places: Vec<Text>,
    /// For an update, the fields that may change: those that it sets, and that advice has words for.
    open: Option<Fields>,
}

/// A request in the making.
#[derive(Clone)]
struct Draft {
    variant: Job,
    dials: Vec<Dial>,
    /// It states its nodes, and as few as it needs.
    pinned: bool,
}

#[derive(PartialEq)]
enum Tried {
    Passes,
    Refused,
    /// Whatever the rules say, Slurm would not run it.
    NeverStarts,
}

/// The request nearest to the submitted one that `decide` accepts. `decide` gives the job as it would be queued.
pub fn nearest(trials: &Trials, decide: impl Fn(&Job) -> Option<Job>) -> Option<Job> {
    let (cluster, Submission { job, update, .. }) = (trials.cluster, trials.inputs.submission);
    let open = update.as_ref().map(|update| update.sets & SPELT);
    let job = if update.is_some() { job.clone() } else { as_typed(job) };
    let asked = Asked::of(&job).ok()?;
    let mut search = Search { trials, nodes: Nodes::of(cluster), places: vec![], open };
    search.places = search.fits(&job).into_iter().filter_map(|(name, fit)| fit.and(Some(name))).collect();
    let types = search.nodes.types(&Vec::from_iter(&cluster.partitions));
    let variants =
        variants(&job, &asked, cluster, &types).into_iter().take_while(|_| trials.context.charge(1).is_ok());
    let (mut variant, draft) =
        variants.into_iter().find_map(|variant| Some((variant, search.draft(&job, variant)?)))?;

    // What `confine` would add by itself, the user need not type.
    let is_untyped = asked.types.iter().all(|gpus| gpus.name.is_none());
    variant.gpu_type.take_if(|_| is_untyped);
    let untyped = variant.of(&job, cluster)?;
    let plainer = [(&untyped, false), (&draft.variant, false), (&untyped, draft.pinned)];
    let plainer =
        plainer.map(|(variant, pinned)| Draft { variant: variant.clone(), pinned, ..draft.clone() });
    let drafts = plainer.iter().filter(|_| trials.policy.confines).chain([&draft]);
    let mut requests: Vec<_> = drafts.filter_map(|draft| search.request(draft)).collect();
    requests.dedup();
    requests.into_iter().find(|request| decide(request).is_some_and(|queued| search.starts(&queued)))
}

/// `job` without the counts that a client works out from others, which would go stale when those change.
fn as_typed(job: &Job) -> Job {
    let mut job = job.clone();
    if !job.given(Field::MinNodes) && job.required_nodes.is_none() {
        job.min_nodes = None;
    }
    if job.tres_per_task.is_some() {
        job.defaulted.remove(Field::Tasks);
    }
    job
}

impl Search<'_> {
    fn draft(&self, job: &Job, variant: Variant) -> Option<Draft> {
        let is_open = |fields: Fields| self.open.is_none_or(|open| open.is_superset(fields));
        let job = variant.of(job, self.trials.cluster).filter(|other| is_open(other.differences(job)))?;
        let mut dials = if variant.lowers_amounts {
            dials(&job, &Asked::of(&job).ok()?, self.trials.cluster)
        } else {
            vec![]
        };
        dials.retain(|dial| is_open(dial.field().into()));
        let mut draft = Draft { variant: job, dials, pinned: true };
        self.turn_down(&mut draft)?;
        // A count that had to wait for another, as GPUs may for nodes, gets a second turn.
        for _ in 0..2 {
            (0..draft.dials.len()).for_each(|at| self.turn_up(&mut draft, at));
        }
        draft.pinned = false;
        draft.pinned = self.tried(&draft) != Tried::Passes;
        Some(draft)
    }

    /// Finds any amounts that pass: the least of all, or where rules also set lower limits, of some.
    fn turn_down(&self, draft: &mut Draft) -> Option<()> {
        let count = draft.dials.len();
        let mut tried = |lowered: &dyn Fn(usize) -> bool| {
            draft.dials.iter_mut().enumerate().for_each(|(at, dial)| dial.value = lowered(at).then_some(1));
            self.tried(draft)
        };
        match tried(&|_| true) {
            Tried::Passes => return Some(()),
            Tried::NeverStarts if count == 0 => return None,
            Tried::NeverStarts | Tried::Refused => {}
        }
        let passes = (0..count).rev().any(|only| tried(&|at| at == only) == Tried::Passes)
            || (0..count).any(|kept| tried(&|at| at != kept) == Tried::Passes);
        passes.then_some(())
    }

    fn turn_up(&self, draft: &mut Draft, at: usize) {
        let Dial { top, value: Some(least), .. } = draft.dials[at] else { return };
        let mut passes = |value| {
            draft.dials[at].value = value;
            self.tried(draft) == Tried::Passes
        };
        if !passes(None) {
            let grows = least < top && passes(Some(least + 1));
            let value = if grows { largest(least + 1, top, |value| passes(Some(value))) } else { least };
            draft.dials[at].value = Some(value);
        }
    }

    /// The request that `draft` stands for, if Slurm takes its counts together.
    fn request(&self, draft: &Draft) -> Option<Job> {
        let (mut job, asked) = (draft.variant.clone(), Asked::of(&draft.variant).ok()?);
        draft.dials.iter().for_each(|dial| dial.turn(&mut job, &asked));
        if let Some(open) = self.open {
            let mut updated = self.trials.inputs.submission.job.clone();
            updated.merge(&job, open);
            return is_valid(&updated, &Asked::of(&updated).ok()?).then_some(updated);
        }
        settle(&mut job)?;
        if draft.pinned && job.max_nodes.is_none() {
            let least = self.fits(&job).into_iter().filter_map(|(_, fit)| fit).map(|fit| fit.nodes).min();
            let least = least.unwrap_or(Asked::of(&job).ok()?.nodes);
            put_nodes(&mut job, least, least);
        }
        // No option of sbatch states the CPUs of the whole job.
        (is_valid(&job, &Asked::of(&job).ok()?) && !job.given(Field::MinCpus)).then_some(job)
    }

    /// Puts the request through all the rules, the rewrites too, but does not confine it.
    fn tried(&self, draft: &Draft) -> Tried {
        let Trials { policy, inputs, context, .. } = self.trials;
        let request = self.trials.begin(&draft.variant).ok().and_then(|()| self.request(draft));
        let Some(job) = request else { return Tried::NeverStarts };
        let submission = Submission { job, ..inputs.submission.clone() };
        let exempt = submission.privileged && policy.settings.exempt_root;
        let options = Options { dry_run: false, exempt, skipped: &[], explains: false };
        let mut run = Run::new(policy, Inputs { submission: &submission, ..*inputs }, context, options);
        run.run(&mut Counts::default());
        let has_failed = run.decision.fired.iter().any(|fired| fired.verdict == Verdict::Error);
        if run.decision.outcome != Outcome::Accept || (has_failed && context.charge(0).is_err()) {
            Tried::Refused
        } else if !self.starts(run.job()) {
            Tried::NeverStarts
        } else if matches!(spread_breaks(self.trials, run.job(), 1), Ok(None)) {
            Tried::Passes
        } else {
            Tried::Refused
        }
    }

    /// It fits somewhere, and has lost none of the partitions that it keeps naming: under
    /// `EnforcePartLimits=ALL`, Slurm would refuse it for that.
    fn starts(&self, job: &Job) -> bool {
        let (fits, list) = (self.fits(job), job.required_nodes.as_deref().unwrap_or_default());
        let may_have_gaps = job.is_contiguous() && !job.picks_from_list && list.contains(',');
        !may_have_gaps
            && fits.iter().any(|(_, fit)| fit.is_some())
            && fits.iter().all(|(name, fit)| fit.is_some() || !self.places.contains(name))
            && job.partition_names().all(|name| self.trials.cluster.partition(name).is_some())
    }

    fn fits(&self, job: &Job) -> Vec<(Text, Option<Fit>)> {
        let Ok(asked) = Asked::of(job) else { return vec![] };
        let fit = |partition| {
            Fit::of(job, &asked, &self.nodes, partition)
                .filter(|_| Fit::meets_preference(job, &asked, &self.nodes, partition))
        };
        job.destinations(self.trials.cluster)
            .map(|partition| (partition.name.clone(), fit(partition)))
            .collect()
    }
}
