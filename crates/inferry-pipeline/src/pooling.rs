//! From a text's token vectors to one vector.

use std::fmt;
use std::str::FromStr;

use ndarray::{Array1, ArrayView2, Axis};

use crate::Error;
use crate::error;

/// How a text's token vectors become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// The first token's vector.
    Cls,
    /// The largest value of each component.
    Max,
    /// The mean.
    Mean,
    /// The sum, over the square root of the number of tokens.
    MeanSqrtLen,
    /// The mean, with the n-th token weighted by n.
    WeightedMean,
    /// The last token's vector.
    LastToken,
}

impl Pooling {
    /// Every mode, in the order in which sentence-transformers joins those that are switched on.
    pub const ALL: [Pooling; 6] = [
        Pooling::Cls,
        Pooling::Max,
        Pooling::Mean,
        Pooling::MeanSqrtLen,
        Pooling::WeightedMean,
        Pooling::LastToken,
    ];

    /// The name that sentence-transformers gives this mode.
    pub const fn name(self) -> &'static str {
        match self {
            Pooling::Cls => "cls",
            Pooling::Max => "max",
            Pooling::Mean => "mean",
            Pooling::MeanSqrtLen => "mean_sqrt_len_tokens",
            Pooling::WeightedMean => "weightedmean",
            Pooling::LastToken => "lasttoken",
        }
    }

    /// The key that switches this mode on in a pooling configuration.
    pub(crate) const fn switch(self) -> &'static str {
        match self {
            Pooling::Cls => "pooling_mode_cls_token",
            Pooling::Max => "pooling_mode_max_tokens",
            Pooling::Mean => "pooling_mode_mean_tokens",
            Pooling::MeanSqrtLen => "pooling_mode_mean_sqrt_len_tokens",
            Pooling::WeightedMean => "pooling_mode_weightedmean_tokens",
            Pooling::LastToken => "pooling_mode_lasttoken",
        }
    }

    /// Pools a text's token vectors, but for the first `skipped`. Zeros if that leaves none.
    pub(crate) fn apply(self, tokens: ArrayView2<'_, f32>, skipped: usize) -> Array1<f32> {
        if skipped >= tokens.nrows() {
            return Array1::zeros(tokens.ncols());
        }
        let (_, tokens) = tokens.split_at(Axis(0), skipped);
        let count = tokens.nrows() as f32;
        match self {
            Pooling::Cls => tokens.row(0).to_owned(),
            // Unlike `f32::max`, this keeps a NaN, so that a broken model shows.
            Pooling::Max => tokens.fold_axis(Axis(0), f32::NEG_INFINITY, |&most, &value| {
                if value > most || value.is_nan() { value } else { most }
            }),
            Pooling::Mean => tokens.sum_axis(Axis(0)) / count,
            Pooling::MeanSqrtLen => tokens.sum_axis(Axis(0)) / count.sqrt(),
            Pooling::WeightedMean => {
                let weights = Array1::range(1.0, count + 1.0, 1.0) + skipped as f32;
                weights.dot(&tokens) / weights.sum()
            }
            Pooling::LastToken => tokens.row(tokens.nrows() - 1).to_owned(),
        }
    }
}

impl FromStr for Pooling {
    type Err = Error;

    fn from_str(name: &str) -> Result<Pooling, Error> {
        Pooling::ALL.into_iter().find(|mode| mode.name() == name).ok_or_else(|| {
            let known = Pooling::ALL.map(Pooling::name).join(", ");
            error::unsupported(format!("the pooling mode {name:?} is not one of {known}"))
        })
    }
}

impl fmt::Display for Pooling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
