//! The facts that may hold a password. A record has none of them, so to a replay they are not known.

use super::scope::{Scope, View};
use crate::job::Secret;
use crate::policy::value::{EvalError, Evaluated, Value};

pub fn script<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    Ok(Value::Text(known(&scope.job(view).script)?.text()))
}

pub fn argv<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    Value::list(scope.context, walked(scope, &scope.job(view).argv)?.items().map(Value::Text))
}

pub fn environment<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    variables(scope, &scope.job(view).environment)
}

pub fn spank_job_env<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    variables(scope, &scope.job(view).spank_job_env)
}

pub fn has_script<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    Ok(Value::Bool(!scope.job(view).interactive))
}

pub fn has_argv<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    has(&scope.job(view).argv)
}

pub fn has_environment<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    has(&scope.job(view).environment)
}

pub fn has_spank_job_env<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    has(&scope.job(view).spank_job_env)
}

fn has(secret: &Option<Secret>) -> Evaluated<Value<'static>> {
    Ok(Value::Bool(!known(secret)?.text().is_empty()))
}

fn known(secret: &Option<Secret>) -> Evaluated<&Secret> {
    secret.as_ref().ok_or_else(|| Box::new(EvalError::NotYetKnown))
}

/// Finding the ends of the items is far quicker than a step for every eight bytes.
fn walked<'a>(scope: &Scope, secret: &'a Option<Secret>) -> Evaluated<&'a Secret> {
    let secret = known(secret)?;
    scope.context.charge_text(secret.text().len() / 16).map(|()| secret)
}

fn variables<'a>(scope: &Scope<'a>, secret: &'a Option<Secret>) -> Evaluated<Value<'a>> {
    let entries = walked(scope, secret)?.variables().map(|(name, value)| Ok((name, Value::Text(value))));
    scope.context.slice(entries).map(Value::Map)
}
