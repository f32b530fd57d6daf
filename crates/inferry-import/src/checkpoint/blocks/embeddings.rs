//! From token ids to the input of the first layer.

use inferry_ir::ValueId;

use super::modules::Storage;
use super::network::Network;
use crate::Result;

impl Network<'_, '_> {
    pub(super) fn embeddings(&mut self) -> Result<ValueId> {
        let (names, settings) = (self.names, self.settings);
        let tables = self.architecture.embeddings.clone().unwrap_or_default();
        let mut width = settings.optional_size(tables.width())?.unwrap_or(self.width);
        let tokens = self.needed("tokens", names.tokens())?;
        let mut sum = self.lookup(&tokens, [settings.size(tables.tokens())?, width], self.ids)?;
        sum = self.scaled(sum, settings.optional_number(tables.scale())?.unwrap_or(1.0));
        if let Some(module) = self.module(names.token_types())? {
            let types = self.input("token_type_ids");
            let rows =
                self.lookup(&module, [settings.size(tables.token_types())?, width], types)?;
            sum = self.op("Add", [sum, rows]);
        }
        if let Some(module) = self.module(names.positions())? {
            let positions = match settings.optional_index(tables.padding_id())? {
                Some(padding_id) => self.positions_after(padding_id),
                None => self.position_ids.map_or_else(|| self.positions(), Ok)?,
            };
            let rows =
                self.lookup(&module, [settings.size(tables.positions())?, width], positions)?;
            sum = self.op("Add", [sum, rows]);
        }

        let storage =
            Storage { has_bias: settings.flag(tables.projection_bias())?, ..Storage::default() };
        if let Some(module) = self.module(names.projection_before_norm())? {
            sum = self.dense(&module, sum, [width, self.width], storage)?;
            width = self.width;
        }
        sum = self.norm_of(names.embedding_norm(), sum, width)?;
        match self.module(names.projection_after_norm())? {
            Some(module) => self.dense(&module, sum, [width, self.width], storage),
            None if width == self.width => Ok(sum),
            None => {
                Err(settings
                    .refuse(tables.width(), "embeddings of another width need a projection"))
            }
        }
    }

    /// Counts the tokens that are not `padding_id`, from that plus 1. The others get that id itself.
    fn positions_after(&mut self, padding_id: usize) -> ValueId {
        let (counted, axis) = (self.differs_from(padding_id), self.int(1));
        let counts = self.op("CumSum", [counted, axis]);
        let (counts, first) = (self.op("Mul", [counts, counted]), self.int(padding_id as i64));
        self.op("Add", [counts, first])
    }
}
