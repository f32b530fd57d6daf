//! Maps from integers or strings to single numbers or strings.

use std::sync::Arc;

use inferry_tensor::{DType, Tensor};

use crate::error::invalid;
use crate::{IrError, Value};

/// A map, held as a vector of keys beside a vector of values. Of equal keys the last counts.
#[derive(Clone, Debug, PartialEq)]
pub struct Map {
    keys: Tensor,
    values: Tensor,
}

impl Map {
    /// Pairs two vectors of one length. The keys are integers or strings.
    pub fn new(keys: Tensor, values: Tensor) -> Result<Map, IrError> {
        if !keys.dtype().is_integer() && keys.dtype() != DType::String {
            return Err(invalid!("a map's keys are integers or strings, found {}", keys.dtype()));
        }
        if keys.rank() != 1 || keys.shape() != values.shape() {
            let (keys, values) = (keys.shape(), values.shape());
            return Err(invalid!("a map needs two equal vectors, found {keys:?} and {values:?}"));
        }
        Ok(Map { keys, values })
    }

    /// The keys, in the order in which they were given.
    pub fn keys(&self) -> &Tensor {
        &self.keys
    }

    /// The value of each key.
    pub fn values(&self) -> &Tensor {
        &self.values
    }
}

impl From<Map> for Value {
    fn from(map: Map) -> Value {
        Value::Map(Arc::new(map))
    }
}
