//! Evaluates an architecture's expressions on one configuration.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Display;

use minijinja::value::Serde;
use minijinja::{Environment, Value};

use super::Architecture;
use super::config::Config;
use super::files::CONFIG;
use crate::error::{invalid, unsupported};
use crate::rules::near;
use crate::{ImportError, Result};

/// The name of the layer's number.
const LAYER: &str = "layer";

/// Instructions that one expression may take. Those of real entries take under a hundred.
const FUEL: u64 = 10_000;

/// How long a chain of definitions may be, which ends one that is a circle.
const DEEPEST_DEFINITION: usize = 30;

/// No real model comes near these, and with them no product of sizes overflows.
const MOST_LAYERS: usize = 4096;
const LARGEST_SIZE: usize = 1 << 28;

/// Characters of a key's value that a message shows.
const SHOWN_CHARS: usize = 200;

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Expression,
    Template,
}

/// The names that an architecture's expressions may use.
pub(super) struct Definitions<'a> {
    jinja: Environment<'a>,
    by_name: BTreeMap<&'a str, Definition<'a>>,
}

struct Definition<'a> {
    /// Whether the configuration's key of this name comes before the expression.
    is_key: bool,
    expression: Option<&'a str>,
}

/// `name = expression`, or only a name.
fn split(line: &str) -> (&str, Option<&str>) {
    line.split_once('=')
        .map_or((line.trim(), None), |(name, text)| (name.trim(), Some(text.trim())))
}

impl<'a> Definitions<'a> {
    pub(super) fn new(architecture: &'a Architecture) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        let keys = architecture.keys.iter().map(|line| (line, true));
        for (line, is_key) in keys.chain(architecture.r#let.iter().map(|line| (line, false))) {
            let (name, expression) = split(line);
            let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if !is_name || name.is_empty() || name == LAYER || !(is_key || expression.is_some()) {
                return Err(invalid!("expected \"name = expression\", found {line:?}"));
            }
            by_name.insert(name, Definition { is_key, expression });
        }
        let mut jinja = Environment::new();
        jinja.set_fuel(Some(FUEL));
        Ok(Definitions { jinja, by_name })
    }

    /// Leaves each name with the definition that counts, which is its last.
    pub(super) fn drop_overridden(architecture: &mut Architecture) {
        let mut seen = HashSet::new();
        for lines in [&mut architecture.r#let, &mut architecture.keys] {
            lines.reverse();
            lines.retain(|line| seen.insert(split(line).0.to_owned()));
            lines.reverse();
        }
    }

    pub(super) fn expressions(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.by_name.iter().filter_map(|(name, definition)| Some((*name, definition.expression?)))
    }

    /// The keys of the configuration that a text depends on. It fails if it uses an unknown name.
    pub(super) fn keys_read(&self, text: &str, syntax: Syntax) -> Result<BTreeSet<&'a str>> {
        let mut names = Vec::new();
        self.add_names(text, syntax, 0, &mut names)?;
        Ok(names.into_iter().filter(|name| self.by_name[name].is_key).collect())
    }

    /// Appends the names that a text depends on, each once and after those that it depends on itself.
    fn add_names(
        &self,
        text: &str,
        syntax: Syntax,
        depth: usize,
        order: &mut Vec<&'a str>,
    ) -> Result<()> {
        let names = match syntax {
            Syntax::Expression => {
                self.jinja.compile_expression(text).map(|it| it.undeclared_variables(false))
            }
            Syntax::Template => {
                self.jinja.template_from_str(text).map(|it| it.undeclared_variables(false))
            }
        };
        let names = BTreeSet::from_iter(names.map_err(|error| invalid!("{text:?}: {error}"))?);
        for name in names.iter().filter(|name| *name != LAYER) {
            let Some((&name, definition)) = self.by_name.get_key_value(&**name) else {
                let hint = near::hint(name, self.by_name.keys().copied());
                return Err(invalid!("{name:?}{hint} is neither among its keys nor its lets"));
            };
            if order.contains(&name) {
                continue;
            }
            if depth == DEEPEST_DEFINITION {
                return Err(invalid!("{name:?} is defined by itself, or over {depth} other names"));
            }
            if let Some(expression) = definition.expression {
                self.add_names(expression, Syntax::Expression, depth + 1, order)?;
            }
            order.push(name);
        }
        Ok(())
    }
}

/// An architecture, and the configuration that its expressions read.
pub(super) struct Scope<'a> {
    pub(super) architecture: &'a Architecture,
    pub(super) config: &'a Config,
    definitions: Definitions<'a>,
}

/// A scope within one layer. What lies outside the layers is evaluated as for the first.
#[derive(Clone, Copy)]
pub(super) struct Settings<'a> {
    scope: &'a Scope<'a>,
    layer: usize,
}

impl<'a> Scope<'a> {
    pub(super) fn new(architecture: &'a Architecture, config: &'a Config) -> Result<Self> {
        Ok(Scope { architecture, config, definitions: Definitions::new(architecture)? })
    }

    pub(super) fn at(&'a self, layer: usize) -> Settings<'a> {
        Settings { scope: self, layer }
    }

    pub(super) fn layer_count(&'a self) -> Result<usize> {
        let (settings, text) = (self.at(0), self.architecture.layers());
        match settings.size(text)? {
            count @ ..=MOST_LAYERS => Ok(count),
            _ => Err(settings.refuse(text, format_args!("there may be {MOST_LAYERS} layers"))),
        }
    }

    pub(super) fn check_requirements(&'a self) -> Result<()> {
        if self.config.is_set("auto_map")
            && !self.at(0).flag(self.architecture.replaces_remote_code())?
        {
            return Err(unsupported!(
                "{CONFIG} has auto_map, so the model is made by remote code, which cannot be run; \
                 without that key it would be read as a plain {}",
                self.architecture.model_type
            ));
        }
        for settings in (0..self.layer_count()?).map(|layer| self.at(layer)) {
            for condition in &self.architecture.require {
                if !settings.flag(condition)? {
                    return Err(
                        settings.refuse(condition, format_args!("only `{condition}` can be run"))
                    );
                }
            }
        }
        Ok(())
    }
}

impl Settings<'_> {
    /// Python's truth. An empty expression is false.
    pub(super) fn flag(self, expression: &str) -> Result<bool> {
        Ok(self.value(expression)?.is_some_and(|value| value.is_true()))
    }

    /// A whole number from 1 on.
    pub(super) fn size(self, expression: &str) -> Result<usize> {
        self.optional_size(expression)?.ok_or_else(|| self.refuse(expression, "expected a size"))
    }

    pub(super) fn optional_size(self, expression: &str) -> Result<Option<usize>> {
        match self.optional_index(expression)? {
            Some(0) => Err(self.refuse(expression, "expected a size of 1 or more")),
            size => Ok(size),
        }
    }

    /// A whole number from 0 on.
    pub(super) fn optional_index(self, expression: &str) -> Result<Option<usize>> {
        self.converted(
            expression,
            format_args!("a whole number from 0 to {LARGEST_SIZE}"),
            |value| value.as_usize().filter(|index| value.is_number() && *index <= LARGEST_SIZE),
        )
    }

    pub(super) fn optional_number(self, expression: &str) -> Result<Option<f64>> {
        self.converted(expression, "a finite number", |value| {
            f64::try_from(value.clone()).ok().filter(|number| (*number as f32).is_finite())
        })
    }

    /// What `choices` have for the word that the expression gives.
    pub(super) fn choice<T: Copy>(self, expression: &str, choices: &[(&str, T)]) -> Result<T> {
        let value = self.value(expression)?;
        let word = value.as_ref().and_then(Value::as_str);
        let found = choices.iter().find(|(name, _)| Some(*name) == word);
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            let names = Vec::from_iter(choices.iter().map(|(name, _)| *name));
            self.refuse(expression, format_args!("these can be run: {}", names.join(", ")))
        })
    }

    /// The dictionaries in a list as one, in which later keys replace earlier ones.
    pub(super) fn joined(self, expression: &str) -> Result<Option<serde_json::Value>> {
        self.converted(expression, "dictionaries", |list| {
            let mut joined = serde_json::Map::new();
            for item in list.try_iter().ok()?.filter(Value::is_true) {
                joined.append(serde_json::to_value(item).ok()?.as_object_mut()?);
            }
            Some(joined.into())
        })
    }

    /// The name of a module, unless it comes out empty.
    pub(super) fn name(self, template: &str) -> Result<Option<String>> {
        let mut name = template.to_owned();
        if template.contains('{') {
            let names = self.names(template, Syntax::Template)?;
            let rendered = self.scope.definitions.jinja.render_str(template, names);
            name = rendered.map_err(|error| self.fault(template, Syntax::Template, error))?;
        }
        Ok(Some(name).filter(|name| !name.is_empty()))
    }

    /// Refuses the value of an expression, by the keys that it comes from.
    pub(super) fn refuse(self, expression: &str, why: impl Display) -> ImportError {
        self.fault(expression, Syntax::Expression, why)
    }

    fn fault(self, text: &str, syntax: Syntax, why: impl Display) -> ImportError {
        let Scope { architecture, config, definitions } = self.scope;
        let stated = |key: &str| {
            let value = config.get(key)?.to_string();
            Some(format!("{key} = {}", String::from_iter(value.chars().take(SHOWN_CHARS))))
        };
        let keys = definitions.keys_read(text, syntax).unwrap_or_default();
        match Vec::from_iter(keys.into_iter().filter_map(stated)) {
            keys if keys.is_empty() => {
                unsupported!("`{text}` in the architecture {}: {why}", architecture.model_type)
            }
            keys => unsupported!("{CONFIG} has {}; {why}", keys.join(", ")),
        }
    }

    fn converted<T>(
        self,
        expression: &str,
        expected: impl Display,
        convert: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.value(expression)? else { return Ok(None) };
        let refusal = || self.refuse(expression, format_args!("expected {expected}"));
        convert(&value).map(Some).ok_or_else(refusal)
    }

    /// `None` for an expression that is empty, or gives none.
    fn value(self, expression: &str) -> Result<Option<Value>> {
        if expression.is_empty() {
            return Ok(None);
        }
        let value = self.evaluate(expression, self.names(expression, Syntax::Expression)?)?;
        Ok(Some(value).filter(|value| !value.is_none() && !value.is_undefined()))
    }

    fn evaluate(self, expression: &str, names: Value) -> Result<Value> {
        let compiled = self.scope.definitions.jinja.compile_expression(expression);
        compiled
            .and_then(|compiled| compiled.eval(names))
            .map_err(|error| self.refuse(expression, error))
    }

    /// The value of each name that a text depends on.
    fn names(self, text: &str, syntax: Syntax) -> Result<Value> {
        let mut values = BTreeMap::from([(LAYER, Value::from(self.layer))]);
        let mut names = Vec::new();
        self.scope.definitions.add_names(text, syntax, 0, &mut names)?;
        for name in names {
            let definition = &self.scope.definitions.by_name[name];
            let stated = self.scope.config.get(name).filter(|_| definition.is_key);
            let value = match (stated, definition.expression) {
                (Some(stated), _) => Serde(stated).into(),
                (None, Some(expression)) => {
                    self.evaluate(expression, Value::from_pairs(values.clone()))?
                }
                (None, None) => return Err(invalid!("{CONFIG} lacks {name}")),
            };
            values.insert(name, value);
        }
        Ok(Value::from_pairs(values))
    }
}
