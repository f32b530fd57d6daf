//! From logits to a token.

use std::collections::HashSet;

use inferry_source::error;

use crate::{Result, Settings};

/// Values that are folded side by side, so that the compiler can use vectors.
const LANES: usize = 16;

pub(crate) struct Sampler {
    settings: Settings,
    random: fastrand::Rng,
    /// The tokens that the penalty applies to.
    seen: HashSet<u32>,
}

impl Sampler {
    pub(crate) fn new(settings: &Settings, prompt: &[u32]) -> Sampler {
        Sampler {
            settings: Settings { json_schema: None, ..settings.clone() },
            random: settings.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed),
            seen: prompt.iter().copied().collect(),
        }
    }

    /// The next token. A logit of -inf rules its token out.
    pub(crate) fn choose(&mut self, logits: &mut [f32]) -> Result<u32> {
        let penalty = self.settings.repetition_penalty;
        for &id in self.seen.iter().filter(|_| penalty != 1.0) {
            let logit = &mut logits[id as usize];
            *logit = if *logit < 0.0 { *logit * penalty } else { *logit / penalty };
        }
        let best = largest(logits);
        if !best.is_finite() || has_nan(logits) {
            return Err(error::invalid("the model gave logits that are not finite".into()));
        }
        let token = if self.settings.temperature == 0.0 {
            logits.iter().position(|logit| *logit == best).expect("it is among them") as u32
        } else {
            let kept = self.candidates(logits, best);
            let mut left = self.random.f64() * kept.iter().map(|(weight, _)| weight).sum::<f64>();
            let drawn = kept.iter().find(|(weight, _)| {
                left -= weight;
                left < 0.0
            });
            drawn.unwrap_or(&kept[0]).1
        };
        self.seen.insert(token);
        Ok(token)
    }

    /// The tokens that the settings keep, each after its probability relative to the `best` one's.
    fn candidates(&self, logits: &[f32], best: f32) -> Vec<(f64, u32)> {
        let Settings { temperature, top_k, top_p, min_p, .. } = self.settings;
        let least = if (1..logits.len()).contains(&top_k) {
            *logits.to_vec().select_nth_unstable_by(top_k - 1, |a, b| b.total_cmp(a)).1
        } else {
            f32::MIN
        };
        let weight = |logit: f32| (f64::from(logit - best) / f64::from(temperature)).exp();
        let kept = logits.iter().zip(0..).filter(|(logit, _)| **logit >= least);
        let mut kept = Vec::from_iter(kept.map(|(&logit, id)| (weight(logit), id)));
        if top_p < 1.0 {
            kept.sort_by(|a, b| b.0.total_cmp(&a.0));
            let mut wanted = f64::from(top_p) * kept.iter().map(|(weight, _)| weight).sum::<f64>();
            let last = kept.iter().position(|(weight, _)| {
                wanted -= weight;
                wanted <= 0.0
            });
            kept.truncate(last.map_or(usize::MAX, |last| last + 1));
        }
        kept.retain(|(weight, _)| *weight > 0.0 && *weight >= f64::from(min_p));
        kept
    }
}

/// It passes over NaN.
fn largest(logits: &[f32]) -> f32 {
    let mut lanes = [f32::NEG_INFINITY; LANES];
    let (chunks, rest) = logits.as_chunks::<LANES>();
    for chunk in chunks {
        for (lane, &logit) in lanes.iter_mut().zip(chunk) {
            *lane = if logit > *lane { logit } else { *lane };
        }
    }
    lanes.iter().chain(rest).fold(f32::NEG_INFINITY, |best, logit| best.max(*logit))
}

/// Chunks of a fixed size become vectors even in a build that is optimised for size.
fn has_nan(logits: &[f32]) -> bool {
    let mut lanes = [0u32; LANES];
    let (chunks, rest) = logits.as_chunks::<LANES>();
    for chunk in chunks {
        for (lane, logit) in lanes.iter_mut().zip(chunk) {
            *lane |= u32::from(logit.is_nan());
        }
    }
    lanes != [0; LANES] || rest.iter().any(|logit| logit.is_nan())
}

/// The logarithm of a token's probability.
pub(crate) fn logprob(logits: &[f32], token: u32) -> f32 {
    log_softmax(logits)(token)
}

/// The `count` likeliest tokens with their log-probabilities, the likeliest first.
pub(crate) fn likeliest(logits: &[f32], count: usize) -> Vec<(u32, f32)> {
    if count == 0 {
        return Vec::new();
    }
    let order =
        |a: &u32, b: &u32| logits[*b as usize].total_cmp(&logits[*a as usize]).then(a.cmp(b));
    let (mut tokens, logprob) = (Vec::from_iter(0..logits.len() as u32), log_softmax(logits));
    if count < tokens.len() {
        tokens.select_nth_unstable_by(count, order);
        tokens.truncate(count);
    }
    tokens.sort_unstable_by(order);
    tokens.iter().map(|&token| (token, logprob(token))).collect()
}

fn log_softmax(logits: &[f32]) -> impl Fn(u32) -> f32 {
    let best = largest(logits);
    let sum: f64 = logits.iter().map(|logit| f64::from((logit - best).exp())).sum();
    move |token| logits[token as usize] - best - sum.ln() as f32
}

#[cfg(test)]
mod tests {
    use inferry_source::Source;

    use super::*;
    use crate::defaults::Defaults;

    const SHARES: [f32; 6] = [0.1, 0.4, 0.05, 0.3, 0.15, 0.0];

    /// How often each token is drawn.
    fn shares(change: impl FnOnce(&mut Settings)) -> [f32; 6] {
        let source = Source::from_bytes([("config.json", &br#"{"do_sample": true}"#[..])]);
        let mut settings = Defaults::read(source.files()).unwrap().settings;
        change(&mut settings);
        let mut found = [0.0; 6];
        for seed in 0..10_000 {
            let mut sampler =
                Sampler::new(&Settings { seed: Some(seed), ..settings.clone() }, &[1]);
            found[sampler.choose(&mut SHARES.map(f32::ln)).unwrap() as usize] += 1e-4;
        }
        found
    }

    #[test]
    fn tokens_are_drawn_as_often_as_the_settings_say() {
        let cases = [
            (shares(|_| {}), SHARES),
            (shares(|it| it.temperature = 0.5), SHARES.map(|share| share * share)),
            (shares(|it| it.temperature = 1e-30), [0.0, 1.0, 0.0, 0.0, 0.0, 0.0]),
            (shares(|it| it.top_k = 2), [0.0, 0.4, 0.0, 0.3, 0.0, 0.0]),
            (shares(|it| it.top_p = 0.75), [0.0, 0.4, 0.0, 0.3, 0.15, 0.0]),
            (shares(|it| it.top_p = 0.0), [0.0, 1.0, 0.0, 0.0, 0.0, 0.0]),
            (shares(|it| it.min_p = 0.2), [0.1, 0.4, 0.0, 0.3, 0.15, 0.0]),
            (shares(|it| it.repetition_penalty = 2.0), [0.1, 0.16, 0.05, 0.3, 0.15, 0.0]),
        ];
        for (found, weights) in cases {
            let expected = weights.map(|weight| weight / weights.iter().sum::<f32>());
            let is_near = |(a, b): (&f32, f32)| (a - b).abs() <= 0.02 * f32::from(b > 0.0);
            assert!(found.iter().zip(expected).all(is_near), "{found:?}, not {expected:?}");
        }
    }
}
