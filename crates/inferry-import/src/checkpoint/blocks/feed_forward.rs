//! The feed-forward block, with or without a gate.

use inferry_ir::ValueId;

use super::modules::Storage;
use super::network::Network;
use crate::Result;

impl Network<'_, '_> {
    pub(super) fn feed_forward(&mut self, input: ValueId) -> Result<ValueId> {
        let (names, settings, width) = (self.names, self.settings, self.width);
        let block = self.architecture.feed_forward.clone().unwrap_or_default();
        let inner = settings.size(block.width())?;
        let storage = Storage {
            has_bias: settings.flag(block.bias())?,
            inputs_first: settings.flag(block.inputs_first())?,
        };
        let (gate, up) = if let Some(module) = self.module(names.gate_up())? {
            let [gate, up] = self.joined_dense(&module, input, (width, [inner; 2]), storage)?;
            (Some(gate), up)
        } else {
            let (gate, up) = (self.module(names.gate())?, self.needed("up", names.up())?);
            let mut project = |module: String| self.dense(&module, input, [width, inner], storage);
            (gate.map(&mut project).transpose()?, project(up)?)
        };
        let mut hidden = self.activated(block.activation(), gate.unwrap_or(up))?;
        if gate.is_some() {
            hidden = self.op("Mul", [hidden, up]);
        }
        let down = self.needed("down", names.down())?;
        self.dense(&down, hidden, [inner, width], storage)
    }
}
