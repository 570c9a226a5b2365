//! Rules that come with gresgate. They are written in `presets.toml`.

use once_cell::sync::Lazy;

use crate::policy::compile::{self, Compiler, Typed};
use crate::policy::diagnostics::{Diagnostic, Errors};
use crate::policy::document::{self, Item, get, one_or_many, string};
use crate::policy::value::{Constant, TEXT, Type, Words};

static PRESETS: Lazy<Option<Item>> =
    Lazy::new(|| document::parse(include_str!("presets.toml"), &mut Errors::default()));

#[derive(Clone, Copy)]
pub struct Preset {
    pub name: &'static str,
    table: &'static Item<'static>,
}

pub struct Parameter {
    pub name: &'static str,
    pub about: &'static str,
    pub ty: Type,
}

fn text(table: &'static Item, key: &str) -> &'static str {
    get(table, key).and_then(|item| string(item).ok()).unwrap_or_default()
}

impl Preset {
    pub fn all() -> Vec<Self> {
        let entries = PRESETS.iter().flat_map(document::entries).flatten();
        entries.map(|entry| Self { name: entry.key, table: entry.item }).collect()
    }

    pub fn named(item: &Item) -> Result<Self, Diagnostic> {
        let (name, all) = (string(item)?, Self::all());
        let unknown =
            || Diagnostic::unknown(item.span(), "preset", name, all.iter().map(|preset| preset.name));
        all.iter().find(|preset| preset.name == name).copied().ok_or_else(unknown)
    }

    pub fn about(self) -> &'static str {
        text(self.table, "about")
    }

    pub fn rules(self) -> &'static [Item<'static>] {
        get(self.table, "rule").map(one_or_many).unwrap_or_default()
    }

    pub fn parameters(self) -> Vec<Parameter> {
        let ty = |name| match name {
            "int" => Type::Int,
            "time" => Type::Time,
            "memory" => Type::Memory,
            "partitions" => Type::list(Type::Text(Words::Partition)),
            "types" => Type::list(Type::Text(Words::GpuType)),
            "counts" => Type::map(Type::Int),
            "routes" => Type::map(TEXT),
            _ => Type::list(TEXT),
        };
        let entries = get(self.table, "parameters").into_iter().flat_map(document::entries).flatten();
        entries
            .map(|entry| Parameter {
                name: entry.key,
                about: text(entry.item, "about"),
                ty: ty(text(entry.item, "type")),
            })
            .collect()
    }

    /// Compiles the parameters that `rule` gives. `used` is its key `use`.
    pub fn bind(self, rule: &Item, used: &Item, compiler: &mut Compiler) -> Option<compile::Preset> {
        for group in get(self.table, "needs").map(one_or_many).unwrap_or_default() {
            let names: Vec<&str> = one_or_many(group).iter().flat_map(string).collect();
            if names.iter().all(|name| get(rule, name).is_none()) {
                let error =
                    Diagnostic::new(used.span(), format!("`{}` needs `{}`", self.name, names.join("` or `")));
                let parameter = self.parameters().into_iter().find(|parameter| parameter.name == names[0])?;
                return compiler.errors.add(error.help(format!("{}: {}", parameter.name, parameter.about)));
            }
        }
        let bind = |parameter: Parameter| {
            let given = get(rule, parameter.name);
            let shared = compiler.share(|compiler| match given {
                Some(item) => parameter.value(item, compiler),
                None => Some(compiler.constant(parameter.nothing(), parameter.ty.clone())),
            })?;
            Some((parameter.name.to_string(), shared, given.is_some()))
        };
        let parameters: Vec<_> = self.parameters().into_iter().map(bind).collect();
        Some(compile::Preset {
            span: used.span(),
            parameters: parameters.into_iter().collect::<Option<_>>()?,
        })
    }
}

impl Parameter {
    fn value(&self, item: &Item, compiler: &mut Compiler) -> Option<Typed> {
        let id = compiler.value(item, &self.ty)?.id;
        compiler.mention(
            if matches!(self.ty, Type::Map(_)) { &Type::Text(Words::GpuType) } else { &self.ty },
            id,
        );
        let known = compiler.known(id);
        let names = known.iter().flat_map(|known| known.value().items());
        if let Some(name) = names.map(|name| name.text()).find(|name| name.contains([',', ' '])) {
            let error = Diagnostic::new(item.span(), format!("{name:?} is not one name"));
            return compiler.errors.add(error.help("write a list: [\"a\", \"b\"]"));
        }
        if let Some(Constant::Table(routes)) = &known {
            let partitions = routes.entries.iter().flat_map(|route| route.1.value().text().split(','));
            compiler
                .mentions
                .places
                .extend(partitions.filter(|name| !name.is_empty()).map(|name| (name.into(), true, id)));
        }
        Some(Typed { id, ty: self.ty.clone() })
    }

    /// Stands in for a parameter that is not given.
    fn nothing(&self) -> Constant {
        match self.ty {
            Type::List(_) => Constant::List([].into()),
            Type::Map(_) => Constant::table(vec![]),
            _ => Constant::Int(1),
        }
    }
}
