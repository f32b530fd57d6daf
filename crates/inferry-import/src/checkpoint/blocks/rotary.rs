//! Rotary positions, with the scalings that stretch them to longer texts.
//!
//! The frequencies are float32, as in transformers: far into a text, their rounding shows.

use std::f64::consts::TAU;

use inferry_ir::ValueId;
use inferry_tensor::{DType, Tensor};
use serde::Deserialize;

use super::attention::Heads;
use super::network::Network;
use crate::Result;

/// transformers' `rope_parameters`, and the length of the model's context.
#[derive(Deserialize)]
struct Parameters {
    rope_theta: f64,
    rope_type: Option<String>,
    /// The older name of `rope_type`.
    r#type: Option<String>,
    partial_rotary_factor: Option<f64>,
    factor: Option<f64>,
    max_position_embeddings: Option<f64>,
    original_max_position_embeddings: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    attention_factor: Option<f64>,
    mscale: Option<f64>,
    mscale_all_dim: Option<f64>,
    beta_fast: Option<f64>,
    beta_slow: Option<f64>,
    truncate: Option<bool>,
}

struct Rotation {
    /// The angle that each pair of features turns by from one token to the next.
    frequencies: Vec<f32>,
    /// Multiplies the sines and cosines.
    gain: f64,
}

type Outcome<T> = std::result::Result<T, String>;

impl Network<'_, '_> {
    /// Rotates each head of the queries or keys, if the architecture does.
    pub(super) fn rotated(&mut self, input: ValueId, heads: Heads) -> Result<ValueId> {
        let (block, settings) =
            (self.architecture.rotary.clone().unwrap_or_default(), self.settings);
        let Some(parameters) = settings.joined(block.parameters())? else { return Ok(input) };
        let rotation = Rotation::new(&parameters, heads.width, settings.flag(block.partial())?);
        let Rotation { frequencies, gain } =
            rotation.map_err(|why| settings.refuse(block.parameters(), why))?;
        let (key, rotated) = (format!("{frequencies:?} {gain}"), 2 * frequencies.len() as i64);
        let angles = self.once(&key, |network| {
            let positions = network.token_positions()?;
            let positions = network.cast(positions, DType::F32);
            let positions = network.op_on_ints("Unsqueeze", positions, &[2]);
            let frequencies = network.constant(Tensor::vector(frequencies));
            Ok(network.op("Mul", [positions, frequencies]))
        })?;
        let [cos, sin] = ["Cos", "Sin"].map(|op| {
            self.once(&format!("{op} {key}"), |network| {
                let values = network.op(op, [angles]);
                Ok(network.scaled(values, gain))
            })
        });
        let attrs =
            [("num_heads", (heads.count as i64).into()), ("rotary_embedding_dim", rotated.into())];
        Ok(self.op_with("RotaryEmbedding", [input, cos?, sin?], attrs))
    }
}

impl Rotation {
    fn new(
        stated: &serde_json::Value,
        head_width: usize,
        may_be_partial: bool,
    ) -> Outcome<Rotation> {
        if stated.as_object().is_some_and(|keys| keys.values().any(|value| value.is_object())) {
            return Err("this architecture has no rotary parameters for each type of layer".into());
        }
        let parameters = Parameters::deserialize(stated).map_err(|error| error.to_string())?;
        let share = parameters.partial_rotary_factor.unwrap_or(1.0);
        if share != 1.0 && !may_be_partial {
            return Err(
                "this architecture rotates whole heads, so partial_rotary_factor must be 1".into(),
            );
        }
        let width = (head_width as f64 * share) as usize;
        if !(2..=head_width).contains(&width) || !width.is_multiple_of(2) {
            return Err(format!(
                "{width} of a head's {head_width} features cannot be rotated in pairs"
            ));
        }
        let period = |pair: usize| {
            let exponent = (2 * pair) as f32 / width as f32;
            f64::from(parameters.rope_theta as f32).powf(exponent.into()) as f32
        };
        let plain = Vec::from_iter((0..width / 2).map(|pair| period(pair).recip()));
        let rotation = match parameters.rope_type.as_deref().or(parameters.r#type.as_deref()) {
            None | Some("default") => Rotation { frequencies: plain, gain: 1.0 },
            Some("linear") => parameters.linear(plain)?,
            Some("llama3") => parameters.llama3(plain)?,
            Some("yarn") => parameters.yarn(plain)?,
            Some(other) => {
                return Err(format!(
                    "the rope_type {other:?} cannot be run; default, linear, llama3 and yarn can"
                ));
            }
        };
        let is_finite =
            rotation.gain.is_finite() && rotation.frequencies.iter().all(|f| f.is_finite());
        is_finite.then_some(rotation).ok_or_else(|| "the rotary frequencies are not finite".into())
    }
}

fn needed(value: Option<f64>, key: &str) -> Outcome<f64> {
    value.ok_or_else(|| format!("this rope_type needs {key}"))
}

impl Parameters {
    /// The length of the texts that the model was first trained on.
    fn original_context(&self) -> Outcome<f64> {
        let stated = self.original_max_position_embeddings.or(self.max_position_embeddings);
        needed(stated, "original_max_position_embeddings")
    }

    /// Slows every frequency alike.
    fn linear(&self, plain: Vec<f32>) -> Outcome<Rotation> {
        let factor = needed(self.factor, "factor")? as f32;
        Ok(Rotation {
            frequencies: plain.iter().map(|frequency| frequency / factor).collect(),
            gain: 1.0,
        })
    }

    /// Slows the frequencies that turn few times within the original context, and blends the next.
    fn llama3(&self, plain: Vec<f32>) -> Outcome<Rotation> {
        let (factor, context) = (needed(self.factor, "factor")? as f32, self.original_context()?);
        let low = needed(self.low_freq_factor, "low_freq_factor")?;
        let high = needed(self.high_freq_factor, "high_freq_factor")?;
        let scale = |&frequency: &f32| match TAU as f32 / frequency {
            wavelength if wavelength > (context / low) as f32 => frequency / factor,
            wavelength if wavelength < (context / high) as f32 => frequency,
            wavelength => {
                let kept = (context as f32 / wavelength - low as f32) / (high - low) as f32;
                (1.0 - kept) * frequency / factor + kept * frequency
            }
        };
        Ok(Rotation { frequencies: plain.iter().map(scale).collect(), gain: 1.0 })
    }

    /// Blends from plain to slowed frequencies along the pairs, and sharpens the attention.
    fn yarn(&self, plain: Vec<f32>) -> Outcome<Rotation> {
        let (context, width) = (self.original_context()?, 2.0 * plain.len() as f64);
        let factor = needed(
            self.factor.or(self.max_position_embeddings.map(|new| new / context)),
            "factor",
        )?;
        let unless_zero = |value: Option<f64>| value.filter(|value| *value != 0.0);
        let gain = |weight: f64| if factor <= 1.0 { 1.0 } else { 0.1 * weight * factor.ln() + 1.0 };
        let gain = self.attention_factor.unwrap_or_else(|| {
            let weights = unless_zero(self.mscale).zip(unless_zero(self.mscale_all_dim));
            weights.map_or(gain(1.0), |(own, of_all)| gain(own) / gain(of_all))
        });
        // The pair that turns this many times within the original context.
        let pair =
            |turns: f64| width * (context / (turns * TAU)).ln() / (2.0 * self.rope_theta.ln());
        let mut first = pair(unless_zero(self.beta_fast).unwrap_or(32.0));
        let mut last = pair(unless_zero(self.beta_slow).unwrap_or(1.0));
        if self.truncate.unwrap_or(true) {
            (first, last) = (first.floor(), last.ceil());
        }
        let (first, last) = (first.max(0.0), last.min(width - 1.0));
        let span = if first == last { 0.001 } else { last - first };
        let blend = |(pair, frequency): (usize, &f32)| {
            let slowed = ((pair as f32 - first as f32) / span as f32).clamp(0.0, 1.0);
            frequency / factor as f32 * slowed + frequency * (1.0 - slowed)
        };
        Ok(Rotation { frequencies: plain.iter().enumerate().map(blend).collect(), gain })
    }
}
