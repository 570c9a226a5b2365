//! The names of the fields that `job::fields` lets rules see.

use enumset::EnumSet;

use super::name::{
    AMOUNT, CPU_OPTIONS, JOB_FLAG, LIST, LOWER, MAIL_EVENT, MEMORY_OPTIONS, Name, PARTITION, PLAIN, Source,
};
use crate::cluster::{Text, TimeLimit};
use crate::job::fields::job_fields;
use crate::job::{Field, JOB_FLAGS, MAIL_EVENTS, Megabytes, Seconds, Secret};
use crate::policy::decision::Code;
use crate::policy::facts::{job, minutes, secrets, size};
use crate::policy::rewrite::{Edit, Kind, Verb, apply, cpus, lists};
use crate::policy::value::{TEXT, Type, Value};

pub fn names() -> Vec<Name> {
    macro_rules! by_table {
        ($($(#[doc = $about:literal])* $member:ident: $variant:ident($ty:ty), at $_at:ident as $_form:ident,
            option $_option:literal $(=> $rules:tt)?;)*) => {
            [$(row!(concat!($($about),*), $member, $variant, $ty $(, $rules)?)),*]
        };
    }
    macro_rules! row {
        ($about:expr, $member:ident, $variant:ident, $ty:ty) => {
            None
        };
        ($about:expr, $member:ident, $variant:ident, $ty:ty, { $($rules:tt)* }) => {{
            let read = Source::Fact(|scope, view| Ok(Plain::value(scope.job(view).$member.as_ref())));
            let name = Name::new(concat!("job.", stringify!($member)), read, <$ty>::TYPE, $about.trim());
            let name = name.given_by(Field::$variant).rewrite_by(EnumSet::empty(), Kind::Text, |job, edit| {
                Ok(job.put(Field::$variant, |job| &mut job.$member, Plain::from_edit(edit)))
            });
            Some(name $($rules)*)
        }};
    }
    job_fields!(by_table).into_iter().flatten().collect()
}

/// A type of field that is one value to a rule.
trait Plain: Sized {
    const TYPE: Type;

    /// What a rule reads. For a field that is not given, that is empty or zero.
    fn value(field: Option<&Self>) -> Value<'_>;

    /// What a rewrite writes. The edit has been checked to fit.
    fn from_edit(edit: &Edit) -> Option<Self>;
}

impl Plain for Text {
    const TYPE: Type = TEXT;

    fn value(field: Option<&Self>) -> Value<'_> {
        Value::Text(field.map_or("", Text::as_str))
    }

    fn from_edit(edit: &Edit) -> Option<Self> {
        apply::unless_empty(edit.text)
    }
}

impl Plain for Secret {
    const TYPE: Type = TEXT;

    fn value(field: Option<&Self>) -> Value<'_> {
        Value::Text(field.map_or("", Secret::text))
    }

    fn from_edit(edit: &Edit) -> Option<Self> {
        Some(Secret::new(edit.text))
    }
}

impl Plain for bool {
    const TYPE: Type = Type::Bool;

    fn value(field: Option<&Self>) -> Value<'_> {
        Value::Bool(field == Some(&true))
    }

    fn from_edit(edit: &Edit) -> Option<Self> {
        Some(edit.number != 0)
    }
}

impl Plain for TimeLimit {
    const TYPE: Type = Type::Time;

    fn value(field: Option<&Self>) -> Value<'_> {
        field.copied().map_or(Value::Int(0), minutes)
    }

    fn from_edit(edit: &Edit) -> Option<Self> {
        Some(edit.time())
    }
}

macro_rules! plain_numbers {
    ($($number:ty => $ty:expr),*) => {
        $(impl Plain for $number {
            const TYPE: Type = $ty;

            fn value(field: Option<&Self>) -> Value<'_> {
                Value::count(field.copied().unwrap_or(0))
            }

            fn from_edit(edit: &Edit) -> Option<Self> {
                edit.number.try_into().ok()
            }
        })*
    };
}

plain_numbers!(u32 => Type::Int, i32 => Type::Int, Seconds => Type::Int, Megabytes => Type::Memory);
