//! The sums, for each user, account, group, partition, node and GPU type.

use std::collections::{BTreeMap, HashMap};

use serde::{Serialize, Serializer};
use smallvec::SmallVec;

use super::timeline::{Series, Timeline};
use crate::cluster::Text;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum By {
    User,
    Account,
    Group,
    Partition,
    Node,
}

/// GPU-hours.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Hours(pub f64);

#[derive(Clone, Default, Serialize)]
pub struct Row {
    pub name: Text,
    pub gpu_hours: Hours,
    pub by_type: BTreeMap<Text, Hours>,
    pub stranded_gpu_hours: Hours,
    /// The job held its GPUs, and Slurm's accounting does not count the time.
    pub suspended_gpu_hours: Hours,
    /// Only a node or a partition has these four.
    pub capacity_gpu_hours: Hours,
    pub missing_gpu_hours: Hours,
    pub unhealthy_gpu_hours: Hours,
    pub fenced_gpu_hours: Hours,
    /// The runs that had GPUs in the period. The next three are among them.
    pub jobs: u64,
    pub running: u64,
    pub end_lost: u64,
    /// The records leave open how much of such a run falls in the period.
    pub estimated: u64,
    /// By the place of the type among [`Ledger::types`].
    #[serde(skip)]
    pub(super) used: SmallVec<[f64; 4]>,
}

/// Rows by name, each with a place that does not change.
#[derive(Default)]
pub struct Book {
    places: HashMap<Text, u32>,
    pub(super) rows: Vec<Row>,
}

pub struct Ledger {
    pub(super) books: [Book; 5],
    pub(super) types: Book,
    /// For each type.
    pub(super) timelines: Vec<Timeline>,
    /// A timeline with nothing in it, which has the period.
    pub period: Timeline,
    /// Of all the runs. A run on several nodes counts once.
    pub(super) total: Row,
}

impl Book {
    pub(super) fn place(&mut self, name: &str) -> u32 {
        self.places.get(name).copied().unwrap_or_else(|| {
            let place = self.rows.len() as u32;
            self.places.insert(name.into(), place);
            self.rows.push(Row { name: name.into(), ..Row::default() });
            place
        })
    }

    pub(super) fn find(&self, name: &str) -> Option<u32> {
        self.places.get(name).copied()
    }
}

impl Ledger {
    pub(super) fn new(start: i64, end: i64) -> Self {
        let (books, types, total) = Default::default();
        Self { books, types, timelines: vec![], period: Timeline::new(start, end), total }
    }

    pub(super) fn gpu_type(&mut self, name: &str) -> u32 {
        let place = self.types.place(name);
        self.timelines.resize_with(self.types.rows.len(), || self.period.clone());
        place
    }

    pub(super) fn row(&mut self, by: By, place: u32) -> &mut Row {
        &mut self.books[by as usize].rows[place as usize]
    }

    /// The hours of `span` that lie in the period.
    pub(super) fn hours(&self, span: [i64; 2]) -> f64 {
        let [from, to] = span.map(|time| time.clamp(self.period.start, self.period.end));
        (to - from).max(0) as f64 / 3600.0
    }

    /// Has `enter` add the hours of `gpus` during `span` to each of `rows`, to the type's row and to the total.
    pub(super) fn enter(
        &mut self,
        rows: impl IntoIterator<Item = (By, u32)>,
        (gpu_type, series): (u32, Option<Series>),
        (span, gpus): ([i64; 2], f64),
        enter: impl Fn(&mut Row, f64),
    ) {
        let hours = self.hours(span) * gpus;
        if hours > 0.0 {
            rows.into_iter().for_each(|(by, place)| enter(self.row(by, place), hours));
            [&mut self.types.rows[gpu_type as usize], &mut self.total]
                .into_iter()
                .for_each(|row| enter(row, hours));
            series.into_iter().for_each(|series| self.timelines[gpu_type as usize].add(series, span, gpus));
        }
    }

    /// Those that have anything to show, the one with the most hours first.
    pub fn rows(&self, by: By) -> Vec<Row> {
        let mut rows = Vec::from_iter(
            self.books[by as usize].rows.iter().filter(|row| !row.is_empty()).map(|row| self.named(row)),
        );
        rows.sort_by(|a, b| b.gpu_hours.0.total_cmp(&a.gpu_hours.0).then_with(|| a.name.cmp(&b.name)));
        rows
    }

    /// In the order of their names.
    pub fn types(&self) -> Vec<(&Row, &Timeline)> {
        let mut types =
            Vec::from_iter(self.types.rows.iter().zip(&self.timelines).filter(|(row, _)| !row.is_empty()));
        types.sort_by_key(|(row, _)| &row.name);
        types
    }

    pub fn total(&self) -> Row {
        Row { name: "total".into(), ..self.named(&self.total) }
    }

    fn named(&self, row: &Row) -> Row {
        let used = self.types.rows.iter().zip(&row.used).filter(|(_, hours)| **hours > 0.0);
        Row {
            by_type: used.map(|(gpu_type, &hours)| (gpu_type.name.clone(), Hours(hours))).collect(),
            ..row.clone()
        }
    }
}

impl Row {
    pub(super) fn add_use(&mut self, gpu_type: u32, hours: f64) {
        self.used.resize(self.used.len().max(gpu_type as usize + 1), 0.0);
        self.used[gpu_type as usize] += hours;
        self.gpu_hours.0 += hours;
    }

    pub fn lost(&self) -> Hours {
        Hours(self.missing_gpu_hours.0 + self.unhealthy_gpu_hours.0 + self.fenced_gpu_hours.0)
    }

    fn is_empty(&self) -> bool {
        self.jobs == 0 && self.gpu_hours.0 + self.stranded_gpu_hours.0 + self.capacity_gpu_hours.0 == 0.0
    }
}

impl Hours {
    /// To a few milliseconds, without the noise of adding up fractions.
    pub fn rounded(self) -> f64 {
        (self.0 * 1e6).round() / 1e6
    }
}

impl Serialize for Hours {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.rounded())
    }
}

/// With more decimals for less, so that a little does not look like none.
impl std::fmt::Display for Hours {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.0 {
            0.0 => f.write_str("0"),
            ..0.095 => write!(f, "{:.3}", self.0),
            _ => write!(f, "{:.1}", self.0),
        }
    }
}
