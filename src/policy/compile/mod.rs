//! Turns CEL, templates and TOML values into typed nodes.
//!
//! A method that gives `None` has noted why in [`Compiler::findings`].

mod calls;
mod convert;
mod data;
mod lets;
mod loops;
mod members;
mod names;
mod operators;
mod patterns;
mod syntax;
mod template;

use std::collections::{BTreeSet, HashMap};

pub use calls::function_names;
use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, SourceInfo};

use super::decision::Code;
use super::document::{self, Item};
use super::eval::{Function, Id, Node, Program, Run};
use super::facts::View;
use super::faults::{Fault, Findings, Span};
use super::value::{Constant, MAX_STEPS, Type};

/// The bytes of one condition or template.
pub const MAX_EXPRESSION: usize = 8192;

/// How deep an expression may nest, with its named values written out.
pub const MAX_DEPTH: usize = 64;

/// How many values `explain` shows for a rule.
const WATCHES: usize = 24;

#[derive(Clone, Debug)]
pub struct Typed {
    pub id: Id,
    pub ty: Type,
}

/// A value that `explain` shows.
#[derive(Clone, Debug)]
pub struct Watch {
    pub label: String,
    pub value: Typed,
}

/// What some expressions read.
#[derive(Clone, Debug, Default)]
pub struct Uses {
    pub watches: Vec<Watch>,
    /// The Slurm errors that go with the fields read.
    pub codes: BTreeSet<Code>,
    pub old_job: bool,
}

/// The partitions and GPU models that a policy names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mentions {
    pub partitions: BTreeSet<String>,
    pub gpu_types: BTreeSet<String>,
}

/// An expression that is compiled once and used in several places.
#[derive(Clone)]
pub struct Shared {
    value: Typed,
    uses: Uses,
    steps: usize,
    height: usize,
}

#[derive(Default)]
pub struct Compiler<'d> {
    pub program: Program,
    pub findings: Findings,
    pub mentions: Mentions,
    pub needs_identity: bool,
    /// Gathers until it is taken.
    pub uses: Uses,
    /// Set while a preset's own text is compiled.
    pub preset: Option<Preset>,
    text: &'d str,
    tables: Option<Typed>,
    lets: HashMap<&'d str, &'d Item<'d>>,
    compiled: HashMap<(&'d str, View), lets::Let>,
    frame: Frame,
    /// The nodes so far, counting a shared one at each use.
    pub steps: usize,
    depth: usize,
    deepest: usize,
}

pub struct Preset {
    /// The `use` key, which takes the blame for any fault.
    pub span: Span,
    /// Each parameter's value, and whether the rule gave it.
    pub parameters: Vec<(String, Shared, bool)>,
}

/// The expression that is being compiled.
#[derive(Default)]
struct Frame {
    /// The TOML string, and where in its value the expression starts.
    string: Span,
    shift: usize,
    offsets: SourceInfo,
    /// The job that `job` stands for.
    view: View,
    locals: Vec<(String, Type)>,
    local_reads: usize,
    /// The keys that a `has` has asked about.
    guarded: Vec<String>,
}

impl<'d> Compiler<'d> {
    pub fn new(text: &'d str, findings: Findings) -> Self {
        Self { text, findings, ..Self::default() }
    }

    /// A TOML string that holds a CEL condition.
    pub fn condition(&mut self, item: &Item) -> Option<Id> {
        let condition = self.expression(item, View::Job)?;
        self.expect(&condition, &Type::Bool, item.span()).map(|condition| condition.id)
    }

    fn expression(&mut self, item: &Item, view: View) -> Option<Typed> {
        let source = self.findings.keep(document::string(item))?;
        self.cel(source, Frame { string: item.span(), view, ..Frame::default() })
    }

    /// An expression that gresgate wrote on behalf of the key at `span`.
    pub fn generated(&mut self, source: &str, span: Span) -> Option<Typed> {
        let parameters = self.preset.as_ref().map(|preset| preset.parameters.clone()).unwrap_or_default();
        let outer = self.preset.replace(Preset { span, parameters });
        let compiled = self.cel(source, Frame::default());
        self.preset = outer;
        compiled
    }

    fn cel(&mut self, source: &str, frame: Frame) -> Option<Typed> {
        if self.findings.is_full() || self.steps > MAX_STEPS {
            return None;
        }
        let outer = std::mem::replace(&mut self.frame, frame);
        let compiled = self.parse(source).and_then(|tree| self.expr(&tree));
        if self.steps > MAX_STEPS {
            let message = format!("with its named values written out, the policy has over {MAX_STEPS} terms");
            self.findings.note(Fault::new(self.place(0..source.len()), message));
        }
        self.frame = outer;
        compiled
    }

    /// Compiles something for use in several places.
    pub fn share(&mut self, compile: impl FnOnce(&mut Self) -> Option<Typed>) -> Option<Shared> {
        let (uses, steps) = (std::mem::take(&mut self.uses), self.steps);
        let deepest = std::mem::replace(&mut self.deepest, self.depth);
        let value = compile(self);
        let height = std::mem::replace(&mut self.deepest, deepest) - self.depth;
        let (uses, own_steps) = (std::mem::replace(&mut self.uses, uses), self.steps - steps);
        // Each use pays for it, and running out stays run out.
        self.steps = if self.steps > MAX_STEPS { self.steps } else { steps };
        Some(Shared { value: value?, uses, steps: own_steps, height })
    }

    fn reuse(&mut self, shared: &Shared, at: &IdedExpr) -> Option<Typed> {
        self.reach(self.depth + shared.height, at)?;
        self.steps = self.steps.saturating_add(shared.steps);
        self.uses.codes.extend(&shared.uses.codes);
        self.uses.old_job |= shared.uses.old_job;
        shared.uses.watches.iter().for_each(|watch| self.watch(watch.label.clone(), &watch.value));
        Some(shared.value.clone())
    }

    fn reach(&mut self, depth: usize, at: &IdedExpr) -> Option<()> {
        self.deepest = self.deepest.max(depth);
        (depth <= MAX_DEPTH)
            .then_some(())
            .or_else(|| self.fail(at, format!("this nests over {MAX_DEPTH} deep")))
    }

    fn expr(&mut self, expr: &IdedExpr) -> Option<Typed> {
        let local_reads = self.frame.local_reads;
        let value = self.operand(expr).and_then(|operand| self.settle(operand, expr))?;
        let stands_alone = self.frame.local_reads == local_reads && self.frame.view == View::Job;
        if let Some(label) = syntax::path(expr).filter(|_| stands_alone) {
            self.watch(label, &value);
        }
        Some(value)
    }

    fn operand(&mut self, expr: &IdedExpr) -> Option<names::Operand> {
        self.reach(self.depth + 1, expr)?;
        self.depth += 1;
        let operand = match &expr.expr {
            Expr::Ident(name) => self.ident(name, expr),
            Expr::Select(select) => {
                self.operand(&select.operand).and_then(|of| self.select(of, &select.field, expr))
            }
            Expr::Call(call) => self.call(call, expr),
            Expr::Literal(literal) => self.literal(literal, expr).map(Into::into),
            Expr::List(list) => self.list_literal(&list.elements, expr).map(Into::into),
            Expr::Map(map) => self.map_literal(&map.entries, expr).map(Into::into),
            _ => self.fail(expr, "policies have no messages or structs"),
        };
        self.depth -= 1;
        operand
    }

    /// Compiles all of them, so that each shows its faults.
    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e IdedExpr>) -> Option<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect::<Vec<_>>().into_iter().collect()
    }

    fn literal(&mut self, literal: &LiteralValue, at: &IdedExpr) -> Option<Typed> {
        match literal {
            LiteralValue::Boolean(truth) => Some(self.truth(*truth.inner())),
            LiteralValue::Int(number) => Some(self.int(*number.inner())),
            LiteralValue::Double(number) => Some(self.constant(Constant::Real(*number.inner()), Type::Real)),
            LiteralValue::String(text) => Some(self.string(text.inner())),
            LiteralValue::Null => self.fail_with(
                at,
                "no value is null",
                "ask has(job.account) to see whether a value was given",
            ),
            LiteralValue::UInt(_) => self.fail_with(at, "policies have no uint", "leave out the u"),
            LiteralValue::Bytes(_) => self.fail_with(at, "policies have no bytes", "leave out the b"),
        }
    }

    fn watch(&mut self, label: String, value: &Typed) {
        let watches = &self.uses.watches;
        let is_new = watches.len() < WATCHES && watches.iter().all(|watch| watch.label != label);
        if is_new && self.known(value.id).is_none() {
            self.uses.watches.push(Watch { label, value: value.clone() });
        }
    }

    pub fn push(&mut self, node: Node, ty: Type) -> Typed {
        self.steps = self.steps.saturating_add(1);
        self.program.nodes.push(node);
        Typed { id: self.program.nodes.len() as Id - 1, ty }
    }

    fn run(&mut self, operands: impl IntoIterator<Item = Id>) -> Run {
        let start = self.program.operands.len() as u32;
        self.program.operands.extend(operands);
        Run { start, end: self.program.operands.len() as u32 }
    }

    fn apply(&mut self, function: Function, operands: &[Id], ty: Type) -> Typed {
        let operands = self.run(operands.iter().copied());
        self.push(Node::Call(function, operands), ty)
    }

    fn fail<T>(&mut self, at: &IdedExpr, message: impl Into<String>) -> Option<T> {
        self.findings.add(Fault::new(self.span(at), message))
    }

    fn fail_with<T>(
        &mut self,
        at: &IdedExpr,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Option<T> {
        self.findings.add(Fault::new(self.span(at), message).help(help))
    }
}
