//! What is known of one name, and the methods that the tables describe it with.

use enumset::{EnumSet, enum_set};

use crate::job::{Field, Fields, JOB_FLAGS, MAIL_EVENTS};
use crate::policy::decision::Code;
use crate::policy::facts::{Measure, Member, Read};
use crate::policy::rewrite::{Apply, Kind, Target, Verb};
use crate::policy::value::{Type, Words};

pub const PARTITION: Type = Type::Text(Words::Partition);
pub const GPU_TYPE: Type = Type::Text(Words::GpuType);
pub const LOWER: Type = Type::Text(Words::Lower);
pub const MAIL_EVENT: Type = Type::Text(Words::OneOf(MAIL_EVENTS));
pub const JOB_FLAG: Type = Type::Text(Words::OneOf(JOB_FLAGS));

pub const PLAIN: EnumSet<Verb> = enum_set!(Verb::Set | Verb::Default);
pub const AMOUNT: EnumSet<Verb> = enum_set!(PLAIN | Verb::Clamp);
pub const LIST: EnumSet<Verb> = enum_set!(PLAIN | Verb::Add | Verb::Remove | Verb::Keep);

pub const CPU_OPTIONS: Fields =
    enum_set!(Field::CpusPerTask | Field::CpusPerGpu | Field::CpusPerNode | Field::MinCpus);
pub const MEMORY_OPTIONS: Fields = enum_set!(Field::Memory | Field::MemoryPerGpu);

pub struct Name {
    /// A `*` stands for a GPU type.
    pub path: &'static str,
    pub source: Source,
    pub ty: Type,
    /// Its row in the reference.
    pub about: &'static str,
    /// The options behind it, for `has` and `update.sets`.
    pub fields: Fields,
    /// What answers `has`, where `fields` cannot.
    pub has: Option<Read>,
    /// The error that fits a refusal on its account.
    pub code: Option<Code>,
    /// Only the name service knows it.
    pub needs_identity: bool,
    pub target: Option<Target>,
}

#[derive(Clone, Copy)]
pub enum Source {
    Fact(Read),
    OfType(Measure),
    Member(Member),
    /// It has no value of its own, only fields.
    Group,
}

impl Name {
    pub fn new(path: &'static str, source: Source, ty: Type, about: &'static str) -> Self {
        let fields = Fields::empty();
        Self { path, source, ty, about, fields, has: None, code: None, needs_identity: false, target: None }
    }

    /// Rules know it by another name than its member's.
    pub fn named(self, path: &'static str) -> Self {
        Self { path, ..self }.key(path.trim_start_matches("job."))
    }

    pub fn typed(self, ty: Type) -> Self {
        Self { ty, ..self }
    }

    /// Rules see what `read` makes of the field, and not its bare value.
    pub fn read(self, ty: Type, read: Read) -> Self {
        Self { ty, source: Source::Fact(read), ..self }
    }

    pub fn given_by(self, fields: impl Into<Fields>) -> Self {
        Self { fields: fields.into(), ..self }
    }

    pub fn has(self, read: Read) -> Self {
        Self { has: Some(read), ..self }
    }

    pub fn code(self, code: Code) -> Self {
        Self { code: Some(code), ..self }
    }

    pub fn needs_identity(self) -> Self {
        Self { needs_identity: true, ..self }
    }

    /// Rules may rewrite it with these `verbs`, and `apply` carries that out.
    pub fn rewrite_by(self, verbs: EnumSet<Verb>, kind: Kind, apply: Apply) -> Self {
        let key = self.path.trim_start_matches("job.");
        Self {
            target: Some(Target { key, verbs, kind, apply, options: self.fields, needs_gpus: false }),
            ..self
        }
    }

    /// Rules may replace the field's value with these `verbs`.
    pub fn rewrite(self, verbs: EnumSet<Verb>, kind: Kind) -> Self {
        self.with_target(|target| Target { verbs, kind, ..target })
    }

    /// A rewrite calls it by this key.
    pub fn key(self, key: &'static str) -> Self {
        self.with_target(|target| Target { key, ..target })
    }

    /// A `default` leaves a job alone that has any of these `options`.
    pub fn default_unless(self, options: impl Into<Fields>) -> Self {
        self.with_target(|target| Target { options: options.into(), ..target })
    }

    /// A rewrite leaves a job without GPUs alone.
    pub fn needs_gpus(self) -> Self {
        self.with_target(|target| Target { needs_gpus: true, ..target })
    }

    fn with_target(self, change: impl FnOnce(Target) -> Target) -> Self {
        Self { target: self.target.map(change), ..self }
    }
}
