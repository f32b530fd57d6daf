//! Ops that draw random numbers.
//!
//! Each run of a node gives new values. With a `seed`, the sequence of results is the same after
//! every load of the model.

mod dropout;
mod generator;
mod philox;
mod philox_sample;
mod sample;

use inferry_ir::Attr;

use self::generator::{Generator, Stream};
use crate::{Call, Facts, Op, Outputs, Registry, Result, Site};

pub(crate) fn register(ops: &mut Registry) {
    dropout::register(ops);
    philox_sample::register(ops);
    sample::register(ops);
}

type Infer = fn(&Site) -> Facts;
type Draw = fn(&Call, &mut Generator) -> Result<Outputs>;

struct Random {
    stream: Stream,
    infer: Infer,
    draw: Draw,
}

fn add(ops: &mut Registry, signature: &str, infer: Infer, draw: Draw) {
    ops.add_prepared(signature, move |attrs| {
        let seed = match attrs.given.get("seed") {
            Some(Attr::Int(seed)) => Some(*seed as u64),
            Some(Attr::Float(seed)) => Some(seed.to_bits().into()),
            _ => None,
        };
        Ok(Random { stream: Stream::new(seed), infer, draw })
    })
    .nondeterministic();
}

impl Op for Random {
    fn infer(&self, site: &Site) -> Facts {
        (self.infer)(site)
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        (self.draw)(call, &mut self.stream.next_run())
    }
}
