//! The results of a run.

use std::ops::Index;
use std::sync::Arc;

use inferry_ir::Value;
use inferry_tensor::Tensor;

use crate::Result;
use crate::error::bad_input;

/// The results of a run, by name or by position. Indexing panics where there is no such output.
#[derive(Clone, Debug, PartialEq)]
pub struct Outputs {
    names: Arc<[String]>,
    /// `None` where one has been taken.
    values: Vec<Option<Value>>,
}

impl Outputs {
    pub(crate) fn new(names: Arc<[String]>, values: Vec<Value>) -> Outputs {
        Outputs { names, values: values.into_iter().map(Some).collect() }
    }

    /// The output of this name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        let mut namesakes = self.names.iter().zip(&self.values).filter(|(key, _)| *key == name);
        namesakes.find_map(|(_, value)| value.as_ref())
    }

    /// Takes out the output of this name. The others keep their positions.
    pub fn take_value(&mut self, name: &str) -> Result<Value> {
        let mut namesakes = self.names.iter().zip(&mut self.values).filter(|(key, _)| *key == name);
        let taken = namesakes.find_map(|(_, value)| value.take());
        taken.ok_or_else(|| bad_input(self.lacks(name)))
    }

    /// [`take_value`](Self::take_value) for an output that is a tensor.
    pub fn take(&mut self, name: &str) -> Result<Tensor> {
        self.get(name).map(Value::tensor).transpose()?;
        self.take_value(name)?.into_tensor()
    }

    /// Each name and value, in the model's order.
    pub fn iter(&self) -> <&Self as IntoIterator>::IntoIter {
        self.into_iter()
    }

    /// The number of outputs that have not been taken.
    pub fn len(&self) -> usize {
        self.values.iter().flatten().count()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn lacks(&self, name: &str) -> String {
        let names = Vec::from_iter(self.iter().map(|(name, _)| name));
        format!("no output {name:?}; the outputs are {names:?}")
    }
}

impl<'a> IntoIterator for &'a Outputs {
    type Item = (&'a str, &'a Value);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        let pairs = self.names.iter().zip(&self.values);
        Vec::from_iter(pairs.filter_map(|(name, value)| Some((&**name, value.as_ref()?))))
            .into_iter()
    }
}

impl IntoIterator for Outputs {
    type Item = (String, Value);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        let pairs = self.names.iter().zip(self.values);
        Vec::from_iter(pairs.filter_map(|(name, value)| Some((name.clone(), value?)))).into_iter()
    }
}

impl Index<&str> for Outputs {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        self.get(name).unwrap_or_else(|| panic!("{}", self.lacks(name)))
    }
}

impl Index<usize> for Outputs {
    type Output = Value;

    fn index(&self, index: usize) -> &Value {
        self.values[index].as_ref().unwrap_or_else(|| panic!("output {index} has been taken"))
    }
}
