//! Signal processing.

mod dft;

use crate::Registry;

pub(crate) fn register(ops: &mut Registry) {
    dft::register(ops);
}
