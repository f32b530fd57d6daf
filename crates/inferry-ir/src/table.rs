//! A lookup table as a value.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

/// A lookup table that ops build and read. The IR only carries it, and no file stores it.
#[derive(Clone)]
pub struct Table {
    contents: Arc<dyn Any + Send + Sync>,
    size_in_bytes: usize,
}

impl Table {
    /// Wraps contents that take about this much memory.
    pub fn new(contents: impl Any + Send + Sync, size_in_bytes: usize) -> Table {
        Table { contents: Arc::new(contents), size_in_bytes }
    }

    /// The contents, if they are of this type.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.contents.downcast_ref()
    }

    pub(crate) fn size_in_bytes(&self) -> usize {
        self.size_in_bytes
    }
}

impl PartialEq for Table {
    /// A table equals only its own clones.
    fn eq(&self, other: &Table) -> bool {
        Arc::ptr_eq(&self.contents, &other.contents)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "table of {} bytes", self.size_in_bytes)
    }
}
