//! The functions that rules name. Each computes one target argument, and never sees an op's name.

use inferry_ir::{Attr, AttrKind, Graph, ValueId};
use inferry_proto::nd4j::MappingRule;
use inferry_tensor::{DType, Memory};

use super::convert::{coerce, equals, parse_attr, parse_string, parse_tensor, show, to_tensor};
use super::source::Arguments;
use crate::Result;
use crate::error::{invalid, unsupported};

/// Computes a target argument, or `None` to leave it out. The result is converted to the type of a
/// target attribute, or becomes a constant for a target input.
pub type RuleFunction = fn(&Call) -> Result<Option<Attr>>;

/// What a function's name in a table stands for.
#[derive(Clone, Copy)]
pub(super) enum Function {
    /// The source argument itself, converted as the target needs.
    Copy,
    /// The entry's value is a literal, not the name of a source.
    Literal,
    /// Each parameter is a literal for the target of its own name.
    Constants,
    Computed(RuleFunction),
    /// The parameter at this position names a second source.
    ComputedFromTwo(RuleFunction, usize),
}

/// ND4J has a function for each pair of source and target types. Here the signatures give those.
const COPIES: &[&str] = &[
    "",
    "attributendarraytoscalarattribute",
    "convertinputnumberlisttondarray",
    "convertinputstringtondarray",
    "listnumbertolistnumber",
    "listnumbertondarray",
    "multiinputindex",
    "ndarrayinputtondarray",
    "ndarrayinputtonumericalattribute",
    "ndarraymapping",
    "ndarraytointattributevalue",
    "valuemapping",
];

pub(super) const CONSTANTS: &str = "argdescriptorconstant";

const OTHERS: &[(&str, Function)] = &[
    (CONSTANTS, Function::Constants),
    ("conditionalfieldvalueintindex", Function::ComputedFromTwo(element_by_case, 3)),
    ("conditionalfieldvalueintindexndarray", Function::ComputedFromTwo(element_by_case, 3)),
    ("count", Function::Computed(count)),
    ("invertbooleannumber", Function::Computed(|call| test_number(call, |number| number != 0.0))),
    ("listattributevaluelookuptoindex", Function::Computed(element)),
    ("literal", Function::Literal),
    ("lookup", Function::Computed(lookup)),
    ("ndarraysizeat", Function::Computed(size_at)),
    ("not", Function::Computed(|call| test_number(call, |number| number == 0.0))),
    ("pick", Function::Computed(pick)),
    ("spatialaxes", Function::ComputedFromTwo(super::spatial::axes, 0)),
    ("spatialpads", Function::ComputedFromTwo(super::spatial::pads, 0)),
    ("stringcontains", Function::Computed(|call| test_string(call, contains))),
    ("stringequals", Function::Computed(|call| test_string(call, |a, b| a == b))),
    ("stringnotequalsadapterrule", Function::Computed(|call| test_string(call, |a, b| a != b))),
    ("stringtoindex", Function::Computed(position)),
];

pub(super) fn builtin() -> impl Iterator<Item = (&'static str, Function)> {
    COPIES.iter().map(|name| (*name, Function::Copy)).chain(OTHERS.iter().copied())
}

pub(super) fn function_name(rule: &MappingRule) -> &str {
    if rule.function_name.is_empty() { &rule.rule_name } else { &rule.function_name }
}

/// One entry of a rule, applied to one node.
pub struct Call<'a> {
    pub(super) arguments: &'a Arguments<'a>,
    pub(super) graph: &'a Graph,
    pub(super) memory: &'a Memory,
    pub(super) source: &'a str,
    pub(super) parameters: &'a [String],
    /// The type of the target attribute; `None` for an input.
    pub(super) target: Option<AttrKind>,
}

impl Call<'_> {
    /// The source attribute or its default, or the source input, which must be a constant.
    pub fn value(&self) -> Result<Option<Attr>> {
        self.read(self.source)
    }

    /// [`value`](Self::value), converted to type `kind`.
    pub fn value_as(&self, kind: AttrKind) -> Result<Option<Attr>> {
        self.value()?.map(|value| coerce(value, kind, self.memory)).transpose()
    }

    /// The entry's parameters, as literal text.
    pub fn parameters(&self) -> &[String] {
        self.parameters
    }

    /// Reads literal text as a value for the target.
    pub fn literal(&self, text: &str) -> Result<Attr> {
        match self.target {
            Some(kind) => parse_attr(kind, text),
            None => Ok(parse_tensor(text, DType::F32)?.into()),
        }
    }

    pub(super) fn read(&self, name: &str) -> Result<Option<Attr>> {
        match self.arguments.inputs(name) {
            Some(values) => constant(self.graph, values),
            None => Ok(self.arguments.attr(name).cloned()),
        }
    }

    fn parameter(&self, position: usize) -> Result<&str> {
        let found = self.parameters.get(position).map(String::as_str);
        found.ok_or_else(|| unsupported!("its rule needs {} parameters", position + 1))
    }

    /// The parameter at `position` as an index into `len` items; a negative one counts from the end.
    fn index(&self, position: usize, len: usize) -> Result<usize> {
        let text = self.parameter(position)?;
        let index: isize =
            text.parse().map_err(|_| unsupported!("its rule has {text:?} for an index"))?;
        let resolved = if index < 0 { len } else { 0 }.checked_add_signed(index);
        resolved.filter(|index| *index < len).ok_or_else(|| {
            invalid!("there is no element {index} among the {len} of {:?}", self.source)
        })
    }

    fn element_of(&self, list: Attr, position: usize) -> Result<Attr> {
        let list = to_tensor(list)?;
        Ok(list.part(self.index(position, list.len())?, [])?.into())
    }
}

/// The value of a single input that the model fixes.
pub(super) fn constant(graph: &Graph, values: &[Option<ValueId>]) -> Result<Option<Attr>> {
    match values {
        [] | [None] => Ok(None),
        [Some(id)] => match graph[*id].fact.tensor_value() {
            Some(tensor) => Ok(Some(tensor.clone().into())),
            None => Err(unsupported!("{:?} is computed, but must be a constant", graph[*id].name)),
        },
        _ => Err(unsupported!("expected one constant, found {} values", values.len())),
    }
}

fn count(call: &Call) -> Result<Option<Attr>> {
    Ok(call.arguments.count(call.source).map(|count| Attr::Int(count as i64)))
}

fn test_number(call: &Call, test: fn(f32) -> bool) -> Result<Option<Attr>> {
    let Some(Attr::Float(number)) = call.value_as(AttrKind::Float)? else { return Ok(None) };
    Ok(Some(test(number).into()))
}

fn test_string(call: &Call, test: fn(&[u8], &[u8]) -> bool) -> Result<Option<Attr>> {
    let Some(Attr::String(text)) = call.value_as(AttrKind::String)? else { return Ok(None) };
    Ok(Some(test(&text, &parse_string(call.parameter(0)?)?).into()))
}

fn contains(text: &[u8], part: &[u8]) -> bool {
    part.is_empty() || text.windows(part.len()).any(|window| window == part)
}

fn position(call: &Call) -> Result<Option<Attr>> {
    let Some(value) = call.value()? else { return Ok(None) };
    let cases = call.parameters.iter().map(String::as_str);
    match cases.clone().position(|case| equals(&value, case)) {
        Some(index) => Ok(Some(Attr::Int(index as i64))),
        None => Err(no_case(call, &value, cases)),
    }
}

fn lookup(call: &Call) -> Result<Option<Attr>> {
    let Some(value) = call.value()? else { return Ok(None) };
    let pairs = call.parameters.iter().map(|pair| {
        let (case, result) = pair
            .split_once('=')
            .ok_or_else(|| unsupported!("its rule has {pair:?}, where CASE=RESULT should be"))?;
        Ok((case.trim(), result.trim()))
    });
    let pairs = pairs.collect::<Result<Vec<_>>>()?;
    match pairs.iter().find(|(case, _)| *case == "*" || equals(&value, case)) {
        Some((_, "")) => Ok(None),
        Some((_, result)) => call.literal(result).map(Some),
        None => Err(no_case(call, &value, pairs.iter().map(|(case, _)| *case))),
    }
}

fn no_case<'a>(
    call: &Call,
    value: &Attr,
    cases: impl Iterator<Item = &'a str>,
) -> crate::ImportError {
    let cases = cases.collect::<Vec<_>>().join(", ");
    unsupported!("{:?} is {}; the supported values are {cases}", call.source, show(value))
}

fn element(call: &Call) -> Result<Option<Attr>> {
    match call.value()?.map(to_tensor).transpose()?.filter(|list| !list.is_empty()) {
        Some(list) => call.element_of(list.into(), 0).map(Some),
        None => call.parameters.get(1).map(|fallback| call.literal(fallback)).transpose(),
    }
}

fn element_by_case(call: &Call) -> Result<Option<Attr>> {
    let case = call.parameter(0)?;
    let is_case = call.value()?.is_some_and(|value| equals(&value, case));
    let list = call.read(call.parameter(3)?)?;
    list.map(|list| call.element_of(list, if is_case { 1 } else { 2 })).transpose()
}

fn pick(call: &Call) -> Result<Option<Attr>> {
    let Some(Attr::Ints(list)) = call.value_as(AttrKind::Ints)? else { return Ok(None) };
    let picked = (0..call.parameters.len()).map(|at| Ok(list[call.index(at, list.len())?]));
    Ok(Some(Attr::Ints(picked.collect::<Result<_>>()?)))
}

fn size_at(call: &Call) -> Result<Option<Attr>> {
    let Some(tensor) = call.value()?.map(to_tensor).transpose()? else { return Ok(None) };
    Ok(Some(Attr::Int(tensor.shape()[call.index(0, tensor.rank())?] as i64)))
}
