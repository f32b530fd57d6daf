//! A convolution along the tokens, beside a layer.

use inferry_ir::ValueId;

use super::network::Network;
use crate::Result;

impl Network<'_, '_> {
    /// Adds a convolution of a layer's `input` to its `output`, if the architecture has one here.
    pub(super) fn convolution(&mut self, input: ValueId, output: ValueId) -> Result<ValueId> {
        let (names, settings, width) = (self.names, self.settings, self.width);
        let Some(module) = settings.name(names.convolution())? else { return Ok(output) };
        let block = self.architecture.convolution.clone().unwrap_or_default();
        let (size, groups) =
            (settings.size(block.size())?, settings.optional_size(block.groups())?.unwrap_or(1));
        if size.is_multiple_of(2) {
            return Err(
                settings.refuse(block.size(), "only an odd size keeps the number of tokens")
            );
        }
        if !width.is_multiple_of(groups) {
            return Err(settings.refuse(block.groups(), "the groups must divide the width"));
        }
        let filters = self.read_f32(&module, "weight", &[width, width / groups, size])?;
        let bias = self.read_f32(&module, "bias", &[width])?;
        let [filters, bias] = [filters, bias].map(|tensor| self.constant(tensor));
        self.describe("convolution", &module);
        // A real token's neighbour may be padding, which must count as the zeros beyond a text do.
        let weights = self.token_weights()?;
        let real = self.op("Mul", [input, weights]);
        let channels = self.transposed(real, &[0, 2, 1]);
        let attrs = [("group", (groups as i64).into()), ("pads", vec![size as i64 / 2; 2].into())];
        let convolved = self.op_with("Conv", [channels, filters, bias], attrs);
        let convolved = self.transposed(convolved, &[0, 2, 1]);
        let activated = self.activated(block.activation(), convolved)?;
        let sum = self.op("Add", [output, activated]);
        self.outside_layer(|network| network.norm(names.convolution_norm(), sum))
    }
}
