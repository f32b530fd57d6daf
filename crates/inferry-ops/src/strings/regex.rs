//! Regular expressions, each compiled once.

use std::sync::{Arc, Mutex, PoisonError};

use inferry_tensor::{DType, Strings, Tensor};
use inferry_text::{Matcher, Replacer};

use super::args::{each_gives, like_input, single_string, strings};
use crate::error::of_text;
use crate::{Call, Facts, Op, Outputs, Registry, Result, Site};

pub(super) fn register(ops: &mut Registry) {
    ops.add_prepared("RegexFullMatch(X) -> (Y) {pattern: string}", |attrs| {
        Ok(FullMatch(Matcher::new(attrs.get::<&[u8]>("pattern")).map_err(of_text)?))
    });
    ops.add_prepared("RegexFullMatchDynamic(input, pattern) -> (output)", |_| {
        Ok(DynamicFullMatch(LastCompiled::default()))
    });
    ops.add_prepared(
        "RegexReplace(input, pattern, rewrite) -> (output) {replace_global: int = 1}",
        |_| Ok(Replace(LastCompiled::default())),
    );
}

/// What a node compiled last, and from which inputs. They are nearly always constants.
pub(super) struct LastCompiled<T>(Mutex<Option<(Strings, Arc<T>)>>);

impl<T> Default for LastCompiled<T> {
    fn default() -> Self {
        LastCompiled(Mutex::new(None))
    }
}

impl<T> LastCompiled<T> {
    pub(super) fn get(
        &self,
        source: &[&[u8]],
        compile: impl FnOnce() -> inferry_text::Result<T>,
    ) -> Result<Arc<T>> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (_, compiled) = match &mut *last {
            Some(entry) if entry.0.iter().eq(source.iter().copied()) => entry,
            stale => stale.insert((source.iter().collect(), Arc::new(compile().map_err(of_text)?))),
        };
        Ok(compiled.clone())
    }
}

fn full_match(call: &Call, matcher: &Matcher) -> Result<Outputs> {
    let matches = strings(call)?.iter().map(|text| matcher.matches(text)).collect();
    Ok(Tensor::from_vec::<bool>(call.tensor(0)?.shape(), matches)?.into())
}

struct FullMatch(Matcher);

impl Op for FullMatch {
    fn infer(&self, site: &Site) -> Facts {
        each_gives(DType::Bool)(site).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        full_match(call, &self.0)
    }
}

struct DynamicFullMatch(LastCompiled<Matcher>);

impl Op for DynamicFullMatch {
    fn infer(&self, site: &Site) -> Facts {
        each_gives(DType::Bool)(site).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let pattern = single_string(call, 1)?;
        full_match(call, &*self.0.get(&[pattern], || Matcher::new(pattern))?)
    }
}

struct Replace(LastCompiled<Replacer>);

impl Op for Replace {
    fn infer(&self, site: &Site) -> Facts {
        Site::like_input(site).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let (pattern, rewrite) = (single_string(call, 1)?, single_string(call, 2)?);
        let compile = if call.attr("replace_global") { Replacer::all } else { Replacer::first };
        let replacer = self.0.get(&[pattern, rewrite], || compile(pattern, rewrite))?;
        Ok(like_input(call, replacer.apply(strings(call)?, call.memory()).map_err(of_text)?)?
            .into())
    }
}
