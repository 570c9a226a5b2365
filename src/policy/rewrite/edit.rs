//! The ways in which a rule can rewrite a field, and the values that Slurm can hold.

use enumset::{EnumSet, EnumSetType};

use crate::cluster::{Cluster, TimeLimit};
use crate::gres;
use crate::job::{Fields, Job, MAIL_EVENTS};
use crate::policy::value::{EvalContext, Evaluated, Value, units};

/// The key under which a rule writes a rewrite.
#[derive(Debug, EnumSetType)]
pub enum Verb {
    Set,
    Default,
    Clamp,
    Add,
    Remove,
    Keep,
    Rename,
}

pub const VERBS: [(&str, Verb); 7] = [
    ("set", Verb::Set),
    ("default", Verb::Default),
    ("clamp", Verb::Clamp),
    ("add", Verb::Add),
    ("remove", Verb::Remove),
    ("keep", Verb::Keep),
    ("rename", Verb::Rename),
];

/// One thing that a verb does.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Set,
    Default,
    AtLeast,
    AtMost,
    Add,
    Remove,
    Keep,
    Rename {
        old: Box<str>,
        ignore_case: bool,
    },
    /// An expression gives each type's new name. The text is a list of `old:new`.
    RenameEach,
}

/// What kind of value a target takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Flag,
    /// A whole number from 1 up.
    Count,
    /// A whole number from 0 up.
    Number,
    Cpus,
    /// Cores or threads that are set aside.
    Spare,
    Gpus,
    Nice,
    Time,
    Memory,
    /// Memory, of which 0 is all that a node has.
    NodeMemory,
    Text,
    LowerCase,
    GpuType,
    Names,
    Partitions,
    OtherGres,
    Nodes,
    /// One of these, or none.
    Word(&'static [&'static str]),
    /// Any of these, in any case.
    Words(&'static [&'static str]),
    /// `NAME=value`, or the names to remove.
    Variables,
}

/// Something that a rule can rewrite.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub key: &'static str,
    pub verbs: EnumSet<Verb>,
    pub kind: Kind,
    pub apply: Apply,
    /// The options that make a `default` needless.
    pub options: Fields,
    /// A job without GPUs is left alone.
    pub needs_gpus: bool,
}

/// Carries out an edit, and says which fields it changed.
pub type Apply = fn(&mut Job, &Edit) -> Evaluated<Fields>;

/// A rewrite whose value has been worked out and checked. That is a number or a text, by its [`Kind`].
pub struct Edit<'a> {
    pub action: &'a Action,
    pub number: i64,
    pub text: &'a str,
    pub cluster: Option<&'a Cluster>,
    pub context: &'a EvalContext,
}

impl Edit<'_> {
    pub fn amount(&self) -> u64 {
        self.number.unsigned_abs()
    }

    pub fn count(&self) -> u32 {
        u32::try_from(self.amount()).unwrap_or(u32::MAX)
    }

    pub fn time(&self) -> TimeLimit {
        match u32::try_from(self.number) {
            Ok(minutes) if self.number < units::UNLIMITED - 1 => TimeLimit::Minutes(minutes),
            _ => TimeLimit::Unlimited,
        }
    }

    /// Charges for walking `bytes` of a list once for each item of the text.
    pub fn charge_each_item(&self, bytes: usize) -> Evaluated<()> {
        self.context.charge_text(bytes.saturating_mul(self.text.split([',', ';', '|', '&']).count()))
    }
}

impl Kind {
    pub fn is_text(self) -> bool {
        use Kind::*;
        !matches!(self, Flag | Count | Number | Cpus | Spare | Gpus | Nice | Time | Memory | NodeMemory)
    }

    /// Whether Slurm can hold `value`.
    pub fn check(self, action: &Action, value: Value) -> Result<(), String> {
        use Kind::*;
        let (text, number) = (value.text(), value.int());
        let (least, most) = match self {
            GpuType if !is_gpu_type(text) => return Err(format!("{text:?} is not a GPU type")),
            OtherGres if !gres::items(text).all(|item| item.is_ok_and(|item| !item.is_gpu())) => {
                return Err(format!("{text:?} is not a GRES other than GPUs, such as \"scratch:10\""));
            }
            Word(known) if !text.is_empty() && !known.contains(&text) => return Err(none_of(text, known)),
            Words(known)
                if let Some(word) = text.split_terminator(',').find(|word| !is_among(word, known)) =>
            {
                return Err(none_of(word, known));
            }
            Text | LowerCase | Variables if text.contains('\0') => {
                return Err("Slurm cannot take a NUL".into());
            }
            Flag | Text | LowerCase | GpuType | Names | Partitions | OtherGres | Nodes | Word(_)
            | Words(_) | Variables => return Ok(()),
            Number => (0, (u32::MAX - 2).into()),
            Spare => (0, 0x7ff0),
            Nice => (-2_147_483_645, 2_147_483_645),
            Gpus => (0, i32::MAX.into()),
            // Slurm keeps these in 16 bits, with its marks for "unset" at the top.
            Cpus => (1, 0xfff0),
            Count => (1, i32::MAX.into()),
            NodeMemory if matches!(action, Action::Set | Action::Default) => (0, 1 << 50),
            Memory | NodeMemory => (1, 1 << 50),
            Time => (1, i64::MAX),
        };
        if (least..=most).contains(&number) {
            return Ok(());
        }
        let (side, bound) = if number < least { ("least", least) } else { ("most", most) };
        Err(format!("Slurm cannot take {number} here: the {side} is {bound}"))
    }
}

fn is_among(word: &str, known: &[&str]) -> bool {
    let shorthands: &[&str] = if known == MAIL_EVENTS { &["ALL", "NONE"] } else { &[] };
    known.iter().chain(shorthands).any(|other| other.eq_ignore_ascii_case(word))
}

fn none_of(word: &str, known: &[&str]) -> String {
    format!("{word:?} is none of {}", known.join(", "))
}

fn is_gpu_type(name: &str) -> bool {
    // Slurm would read a number as the count.
    let is_number =
        name.trim_end_matches(['k', 'K', 'm', 'M', 'g', 'G']).bytes().all(|byte| byte.is_ascii_digit());
    name.is_empty() || !(is_number || name.bytes().any(|byte| byte <= b' ' || b",:=()".contains(&byte)))
}
