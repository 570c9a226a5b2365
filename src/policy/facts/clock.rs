//! The time of the decision, as the controller's clock shows it.

use super::scope::{Scope, View};
use crate::policy::value::{Evaluated, Value};

pub const WEEKDAYS: &[&str] = &["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

pub fn seconds<'a>(scope: &Scope<'a>, _: View) -> Evaluated<Value<'a>> {
    Ok(Value::Int(scope.inputs.submission.now.time.as_second()))
}

pub fn date<'a>(scope: &Scope<'a>, _: View) -> Evaluated<Value<'a>> {
    scope.context.text(&scope.inputs.submission.now.local().date().to_string()).map(Value::Text)
}

pub fn month<'a>(scope: &Scope<'a>, _: View) -> Evaluated<Value<'a>> {
    Ok(Value::count(scope.inputs.submission.now.local().month()))
}

pub fn day<'a>(scope: &Scope<'a>, _: View) -> Evaluated<Value<'a>> {
    Ok(Value::count(scope.inputs.submission.now.local().day()))
}

pub fn hour<'a>(scope: &Scope<'a>, _: View) -> Evaluated<Value<'a>> {
    Ok(Value::count(scope.inputs.submission.now.local().hour()))
}

pub fn minute<'a>(scope: &Scope<'a>, _: View) -> Evaluated<Value<'a>> {
    Ok(Value::count(scope.inputs.submission.now.local().minute()))
}

pub fn weekday<'a>(scope: &Scope<'a>, _: View) -> Evaluated<Value<'a>> {
    let from_monday = scope.inputs.submission.now.local().weekday().to_monday_zero_offset();
    Ok(Value::Text(WEEKDAYS[usize::from(from_monday.unsigned_abs())]))
}
