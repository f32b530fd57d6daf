//! The results of a run.

use std::ops::Index;
use std::sync::Arc;

use inferry_ir::Value;

/// The results of a run, by name or by position. Indexing panics where there is no such output.
#[derive(Clone, Debug, PartialEq)]
pub struct Outputs {
    names: Arc<[String]>,
    values: Vec<Value>,
}

impl Outputs {
    pub(crate) fn new(names: Arc<[String]>, values: Vec<Value>) -> Outputs {
        Outputs { names, values }
    }

    /// The output of this name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// Each name and value, in the model's order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.names.iter().map(String::as_str).zip(&self.values)
    }

    /// The number of outputs.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Whether there are no outputs.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }
}

impl Index<&str> for Outputs {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        self.get(name)
            .unwrap_or_else(|| panic!("no output {name:?}; the outputs are {:?}", self.names))
    }
}

impl Index<usize> for Outputs {
    type Output = Value;

    fn index(&self, index: usize) -> &Value {
        &self.values[index]
    }
}
