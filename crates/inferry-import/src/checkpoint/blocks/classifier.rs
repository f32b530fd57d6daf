//! The head that gives scores for a whole text.

use inferry_ir::ValueId;
use inferry_tensor::{DType, Tensor};

use super::modules::Storage;
use super::network::Network;
use crate::Result;

#[derive(Clone, Copy)]
enum Pooling {
    First,
    Mean,
    Last,
}

const POOLINGS: [(&str, Pooling); 3] =
    [("cls", Pooling::First), ("mean", Pooling::Mean), ("last", Pooling::Last)];

impl Network<'_, '_> {
    pub(super) fn classifier(&mut self, tokens: ValueId, labels: usize) -> Result<ValueId> {
        let (names, settings, width) = (self.names, self.settings, self.width);
        let head = self.architecture.classifier.clone().unwrap_or_default();
        let output = self.needed("classifier", names.classifier())?;
        self.describe("pooling", &output);
        let mut pooled = match settings.choice(head.pooling(), &POOLINGS)? {
            Pooling::First => {
                let first = self.int(0);
                self.op_with("Gather", [tokens, first], [("axis", 1i64.into())])
            }
            Pooling::Mean => self.mean_token(tokens)?,
            Pooling::Last => {
                self.last_token(tokens, settings.optional_index(head.padding_id())?)?
            }
        };
        let storage =
            |bias| Result::Ok(Storage { has_bias: settings.flag(bias)?, ..Storage::default() });
        if let Some(module) = self.module(names.classifier_hidden())? {
            pooled = self.dense(&module, pooled, [width, width], storage(head.hidden_bias())?)?;
            pooled = self.activated(head.activation(), pooled)?;
        }
        pooled = self.norm(names.classifier_norm(), pooled)?;
        self.dense(&output, pooled, [width, labels], storage(head.bias())?)
    }

    fn mean_token(&mut self, tokens: ValueId) -> Result<ValueId> {
        let (weights, axes) = (self.token_weights()?, self.constant(Tensor::vector([1i64])));
        let weighted = self.op("Mul", [tokens, weights]);
        let [sum, count] = [weighted, weights]
            .map(|terms| self.op_with("ReduceSum", [terms, axes], [("keepdims", false.into())]));
        Ok(self.op("Div", [sum, count]))
    }

    /// The last real token that has another id than `padding_id`, or else the first of all.
    fn last_token(&mut self, tokens: ValueId, padding_id: Option<usize>) -> Result<ValueId> {
        let (is_real, positions) = (self.is_real()?, self.positions()?);
        let is_real = self.cast(is_real, DType::I64);
        let mut places = self.op("Mul", [is_real, positions]);
        if let Some(padding_id) = padding_id {
            let differs = self.differs_from(padding_id);
            places = self.op("Mul", [places, differs]);
        }
        let last =
            self.op_with("ArgMax", [places], [("axis", 1i64.into()), ("keepdims", false.into())]);
        Ok(self.op_with(
            "Gather",
            [tokens, last],
            [("axis", 1i64.into()), ("batch_dims", 1i64.into())],
        ))
    }
}
