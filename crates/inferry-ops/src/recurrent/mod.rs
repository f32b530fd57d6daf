//! RNN, GRU and LSTM.
//!
//! With `packed`, W and R are results of PackGates or PackIntegerGates, which folding runs once, at
//! load.

mod activation;
mod cell;
mod direction;
mod driver;
mod weights;

use inferry_ir::{Dim, Fact};
use inferry_tensor::DType;

use self::activation::Function;
use self::cell::Kind;
use crate::error::ensure;
use crate::numeric::{self, Types, with_float};
use crate::{Attributes, Call, Facts, Op, Outputs, Registry, Result, Site, args};

pub(crate) fn register(ops: &mut Registry) {
    const INPUTS: &str = "X, W, R, B?, sequence_lens?, initial_h?";
    const ATTRS: &str = r#"activation_alpha: floats?, activation_beta: floats?,
        activations: strings?, clip: float?, direction: string = "forward", hidden_size: int?,
        layout: int = 0, packed: int = 0"#;
    ops.add_prepared(&format!("RNN({INPUTS}) -> (Y?, Y_h?) {{{ATTRS}}}"), |attrs| {
        Layer::new(attrs, Kind::Simple)
    });
    ops.add_prepared(
        &format!("GRU({INPUTS}) -> (Y?, Y_h?) {{{ATTRS}, linear_before_reset: int = 0}}"),
        |attrs| {
            Layer::new(attrs, Kind::Gru { linear_before_reset: attrs.get("linear_before_reset") })
        },
    );
    ops.add_prepared(
        &format!(
            "LSTM({INPUTS}, initial_c?, P?) -> (Y?, Y_h?, Y_c?) {{{ATTRS}, input_forget: int = 0}}"
        ),
        |attrs| Layer::new(attrs, Kind::Lstm { input_forget: attrs.get("input_forget") }),
    );
    // W and R are 8-bit `[directions, inputs, outputs]`. All of X is rounded to 8 bits by one range, as
    // DynamicQuantizeLinear does, and so is each step's hidden state.
    ops.add_prepared(
        &format!(
            "DynamicQuantizeLSTM({INPUTS}, initial_c?, P?, W_scale, W_zero_point, R_scale, R_zero_point)
             -> (Y?, Y_h?, Y_c?) {{{ATTRS}, input_forget: int = 0}}"
        ),
        |attrs| {
            let kind = Kind::Lstm { input_forget: attrs.get("input_forget") };
            Ok(Layer { is_quantized: true, ..Layer::new(attrs, kind)? })
        },
    )
    .mixes_rows(|_| true);
    ops.add(
        "PackIntegerGates(weights, zero_point) -> (packed)",
        |_| Fact::partial(DType::I32, None),
        |call| weights::pack_integer_gates(call, &call.memory().for_weights(), 0, 1),
    );
    ops.add("PackGates(weights) -> (packed) {apart: int = 0}", Site::typed_like_input, |call| {
        weights::pack_gates(call, call.tensor(0)?, call.attr::<i64>("apart").max(0) as usize)
    });
}

struct Layer {
    kind: Kind,
    /// For each direction, whether it runs backwards in time.
    reversed: &'static [bool],
    /// Those of each direction in turn.
    functions: Vec<Function>,
    clip: Option<f32>,
    hidden_size: Option<i64>,
    batch_first: bool,
    packed: bool,
    is_quantized: bool,
}

impl Layer {
    fn new(attrs: Attributes, kind: Kind) -> Result<Layer> {
        let directions: [(_, &'static [bool]); 3] =
            [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
        let reversed = attrs.choice("direction", &directions)?;
        let defaults = kind.default_functions().repeat(reversed.len());
        let expected = defaults.len();
        let functions = match attrs.get::<Option<&[Vec<u8>]>>("activations") {
            None | Some([]) => defaults,
            Some(names) => Function::parse_all(attrs, names)?,
        };
        // ONNX's default for RNN names two functions, whatever the direction.
        let found = functions.len();
        ensure!(
            found == expected || (found, expected) == (2, 1),
            "expected {expected} activations, found {found}"
        );
        let (clip, layout) = (attrs.get::<Option<f32>>("clip"), attrs.get::<i64>("layout"));
        if let Some(clip) = clip {
            ensure!(clip > 0.0, "clip must be positive, found {clip}");
        }
        ensure!(matches!(layout, 0 | 1), "layout must be 0 or 1, found {layout}");
        let (hidden_size, packed) = (attrs.get("hidden_size"), attrs.get("packed"));
        Ok(Layer {
            kind,
            reversed,
            functions,
            clip,
            hidden_size,
            batch_first: layout == 1,
            packed,
            is_quantized: false,
        })
    }

    /// The axis of R that has the hidden size.
    fn size_axis(&self) -> usize {
        if self.is_quantized { 1 } else { 2 }
    }

    /// The shapes of Y and of a state.
    fn shapes<D: Clone>(&self, steps: D, directions: D, batch: D, size: D) -> ([D; 4], [D; 3]) {
        let state = [directions.clone(), batch.clone(), size.clone()];
        if self.batch_first {
            ([batch.clone(), steps, directions.clone(), size.clone()], [batch, directions, size])
        } else {
            ([steps, directions, batch, size], state)
        }
    }
}

impl Op for Layer {
    fn infer(&self, site: &Site) -> Facts {
        let size = self
            .hidden_size
            .map_or_else(|| site.dim(2, self.size_axis()), |size| args::as_size(size.into()));
        let [steps, batch] =
            [self.batch_first, !self.batch_first].map(|axis| site.dim(0, axis.into()));
        let (y, state) = self.shapes(steps, Dim::of(self.reversed.len()), batch, size);
        [y.to_vec(), state.to_vec(), state.to_vec()].map(|dims| site.shaped(Some(dims))).into()
    }

    fn eval(&self, call: &mut Call) -> Result<Outputs> {
        let dtype = Types::Floats.check(call, 0)?;
        if self.is_quantized {
            call.tensor(0)?.expect(DType::F32)?;
        }
        let results = with_float!(numeric::widened(dtype), T => self.run::<T>(call))?;
        let results = results.into_iter().take(call.output_count());
        let narrowed = results.map(|result| numeric::convert(call, result, dtype));
        Ok(narrowed.collect::<Result<Vec<_>>>()?.into())
    }
}
