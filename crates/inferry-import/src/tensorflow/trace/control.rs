//! Calls, branches and loops.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use inferry_ir::{ErrorKind, MAX_NESTING};
use inferry_proto::tensorflow::NodeDef;
use inferry_tensor::Tensor;

use super::resource::Contents;
use super::{Frame, Item, Tracer};
use crate::error::{invalid, unsupported};
use crate::tensorflow::attribute::functions;
use crate::tensorflow::body::{Body, Edge};
use crate::tensorflow::flow::{Constant, Kind, Port, Region};
use crate::{ImportError, Result};

/// A function, traced as a region of its own.
struct Nested {
    region: Region,
    results: Vec<Item>,
    effects: Vec<Port>,
    /// What the resources hold at its end.
    contents: Contents,
}

impl<'m> Tracer<'m> {
    /// Inlines a function.
    pub(super) fn call(&mut self, name: &'m str, arguments: &[Item]) -> Result<Vec<Item>> {
        let function = self.functions.get(name).copied();
        let (function, signature) = function
            .and_then(|function| Some((function, function.signature.as_ref()?)))
            .ok_or_else(|| invalid!("the model has no function {name:?}"))?;
        if self.calls.contains(&name) {
            return Err(unsupported!("function {name:?} is recursive, which is not supported"));
        }
        if self.calls.len() >= MAX_NESTING {
            let message = format!("functions are nested more than {MAX_NESTING} deep");
            return Err(ImportError::new(ErrorKind::LimitExceeded, message));
        }
        let (found, expected) = (arguments.len(), signature.input_arg.len());
        if found != expected {
            return Err(invalid!("it gives {found} arguments, but {name:?} takes {expected}"));
        }
        self.budget.inline(name, &self.functions)?;

        let results = signature.output_arg.iter().map(|result| {
            let text = function.ret.get(&result.name);
            text.map(|text| Edge::parse(text))
                .ok_or_else(|| invalid!("{name:?} does not define its result {:?}", result.name))
        });
        let results = results.collect::<Result<Vec<_>>>()?;
        let targets = function.control_ret.values().map(|target| Edge::control(target));
        let roots: Vec<_> = targets.chain(results.iter().copied()).collect();
        let names = signature.input_arg.iter().map(|argument| (&*argument.name, 0));
        let given = names.zip(arguments.iter().copied()).collect();
        let frame = Frame { given, ..Frame::default() };
        let order =
            Body::new(&function.node_def)?.order(&roots, |edge| frame.given(edge).is_some())?;

        self.calls.push(name);
        let frame = self.run(&order, frame)?;
        self.calls.pop();
        results.into_iter().map(|edge| self.item(&frame, edge)).collect()
    }

    /// Traces a function that may not run, and so leaves the resources as they were.
    fn nested(&mut self, name: &'m str, arguments: &[Item]) -> Result<Nested> {
        let before = self.resources.contents.clone();
        // Copying an entry costs far less than tracing a node.
        self.budget.spend(before.len() / 16)?;
        let (steps, effects) = (take(&mut self.steps), take(&mut self.effects));
        self.depth += 1;
        let results = self.call(name, arguments)?;
        self.depth -= 1;
        Ok(Nested {
            results: results.into_iter().map(|item| self.snapshot(item)).collect(),
            region: Region { steps: replace(&mut self.steps, steps), results: Vec::new() },
            effects: replace(&mut self.effects, effects),
            contents: replace(&mut self.resources.contents, before),
        })
    }

    /// Adds a result to a region: `value`, once the region's effects have happened.
    fn end_after_effects(&mut self, node: &'m NodeDef, nested: &mut Nested, value: Port) {
        let outer = take(&mut self.steps);
        nested.region.results.push(self.after(node, value, &nested.effects));
        nested.region.steps.append(&mut replace(&mut self.steps, outer));
    }

    pub(super) fn branch(
        &mut self,
        node: &'m NodeDef,
        chooser: Item,
        arguments: &[Item],
    ) -> Result<Vec<Item>> {
        let chooser = self.value(chooser)?;
        let names = if node.op.ends_with("Case") {
            functions(node, "branches")?
        } else {
            let names = [functions(node, "then_branch")?[0], functions(node, "else_branch")?[0]];
            // Whether a variable has a value is known, and decides if it is given one.
            if let Kind::Constant(Constant::Literal(known)) = &self.flow[chooser].kind
                && let Ok(flag) = known.item::<bool>()
            {
                return self.call(names[usize::from(!flag)], arguments);
            }
            names.into()
        };
        if let [only] = names[..] {
            return self.call(only, arguments);
        }
        let arms = names.into_iter().map(|name| self.nested(name, arguments));
        let mut arms = arms.collect::<Result<Vec<_>>>()?;
        let count = arms[0].results.len();
        if arms.iter().any(|arm| arm.results.len() != count) {
            return Err(invalid!("its branches differ in their number of results"));
        }

        // What a branch leaves in a resource is one more of its results.
        let changed: BTreeSet<_> = arms.iter().flat_map(|arm| self.changed(arm)).collect();
        for arm in &mut arms {
            for &resource in &changed {
                let content = arm.contents.get(&resource).copied();
                arm.results.push(Item::Value(content.unwrap_or_else(|| self.read(resource))));
            }
        }
        let (mut outputs, mut merged) = (Vec::new(), Vec::new());
        for position in 0..count + changed.len() {
            let first = arms[0].results[position];
            outputs.push(first);
            if arms.iter().any(|arm| arm.results[position] != first) {
                merged.push(position);
                for arm in &mut arms {
                    let port = self.carried(node, arm.results[position]);
                    arm.region.results.push(port);
                }
            }
        }
        let has_effects = arms.iter().any(|arm| !arm.effects.is_empty());
        if has_effects {
            let token = self.constant(node, Tensor::scalar(true));
            arms.iter_mut().for_each(|arm| self.end_after_effects(node, arm, token));
        }
        let regions = arms.into_iter().map(|arm| arm.region).collect();
        let Port { step, .. } = self.add(node, Kind::Branch(regions), &[chooser]);
        self.effects.extend(has_effects.then_some(Port { step, output: merged.len() }));
        for (output, position) in merged.into_iter().enumerate() {
            outputs[position] = Item::Value(Port { step, output });
        }
        for (resource, item) in changed.into_iter().zip(outputs.split_off(count)) {
            let content = self.carried(node, item);
            self.resources.contents.insert(resource, content);
        }
        Ok(outputs)
    }

    pub(super) fn repeat(&mut self, node: &'m NodeDef, inputs: Vec<Item>) -> Result<Vec<Item>> {
        // The resources that the loop changes are part of its state, but only tracing finds them.
        let mut changed = BTreeSet::new();
        loop {
            let (steps, contents) = (self.steps.len(), self.resources.contents.clone());
            if let Some(outputs) = self.try_repeat(node, &inputs, &mut changed)? {
                return Ok(outputs);
            }
            self.steps.truncate(steps);
            self.resources.contents = contents;
        }
    }

    /// Traces a loop, unless it changes more resources than `changed`, which then grows.
    fn try_repeat(
        &mut self,
        node: &'m NodeDef,
        inputs: &[Item],
        changed: &mut BTreeSet<usize>,
    ) -> Result<Option<Vec<Item>>> {
        // The state is the inputs, then the resources' contents, then a token for effects.
        let mut initial: Vec<_> = inputs.iter().map(|&item| self.carried(node, item)).collect();
        initial.extend(changed.iter().map(|&resource| self.read(resource)));
        let token = initial.len();
        initial.push(self.constant(node, Tensor::scalar(true)));
        let state = self.add(node, Kind::State, &initial).step;
        let turn = |output| Port { step: state, output };

        let argument = |(position, &item): (usize, &Item)| match item {
            Item::Value(_) => Item::Value(turn(position)),
            handle => handle,
        };
        let arguments: Vec<_> = inputs.iter().enumerate().map(argument).collect();
        self.resources.contents.extend(changed.iter().copied().zip((inputs.len()..).map(turn)));
        let mut cond = self.nested(functions(node, "cond")?[0], &arguments)?;
        let mut body = self.nested(functions(node, "body")?[0], &arguments)?;
        let (&[Item::Value(verdict)], true) =
            (&cond.results[..], body.results.len() == inputs.len())
        else {
            return Err(invalid!("its condition must give one result, and its body one per input"));
        };
        if self.changed(&cond).next().is_some() {
            return Err(unsupported!("a loop's condition must not change a variable or table"));
        }
        let known = changed.len();
        changed.extend(self.changed(&body));
        if changed.len() > known {
            return Ok(None);
        }

        let mut outputs = inputs.to_vec();
        let mut varying = Vec::new();
        for (position, (&argument, &result)) in arguments.iter().zip(&body.results).enumerate() {
            let is_invariant = result == argument || self.snapshot(inputs[position]) == result;
            match (argument, result) {
                _ if is_invariant => {
                    _ = self.flow.invariants.insert(turn(position), initial[position])
                }
                (Item::Value(_), Item::Value(_)) => varying.push(position),
                _ => {
                    return Err(unsupported!(
                        "a loop must keep each variable or table in its place"
                    ));
                }
            }
            body.region.results.push(if let Item::Value(port) = result {
                port
            } else {
                turn(position)
            });
        }
        body.region.results.extend(changed.iter().map(|resource| body.contents[resource]));
        self.end_after_effects(node, &mut body, turn(token));
        self.end_after_effects(node, &mut cond, verdict);

        let has_effects = !body.effects.is_empty() || !cond.effects.is_empty();
        let kind = Kind::Loop { state, cond: cond.region, body: body.region };
        let Port { step, .. } = self.add(node, kind, &[]);
        let last = |output| Port { step, output };
        self.effects.extend(has_effects.then_some(last(token)));
        self.resources.contents.extend(changed.iter().copied().zip((inputs.len()..).map(last)));
        varying.into_iter().for_each(|position| outputs[position] = Item::Value(last(position)));
        Ok(Some(outputs))
    }

    /// The resources whose contents a region changes.
    fn changed(&self, nested: &Nested) -> impl Iterator<Item = usize> {
        let differs = |(resource, port): &(&usize, &Port)| {
            self.resources.contents.get(resource) != Some(port)
        };
        nested.contents.iter().filter(differs).map(|(resource, _)| *resource)
    }

    /// An item as a value that a run chooses or changes, which a handle cannot be.
    fn carried(&mut self, node: &'m NodeDef, item: Item) -> Port {
        match item {
            Item::Value(port) => port,
            Item::Resource(_) => self.fault(
                node,
                unsupported!("choosing a variable or table in a run is not supported"),
            ),
        }
    }
}
