//! A `.npy` array written a row at a time.

use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};
use inferry::DType;
use inferry::tensor::npy;

/// The header holds the number of rows, so they wait in a nameless file in `scratch` until that is known.
pub(super) fn write(
    out: &mut dyn Write,
    scratch: &Path,
    row_shape: &[usize],
    rows: impl Iterator<Item = Result<Vec<f32>>>,
) -> Result<()> {
    let failed = || format!("cannot write in {}", scratch.display());
    let mut waiting = BufWriter::new(tempfile::tempfile_in(scratch).with_context(failed)?);
    let mut count = 0;
    for row in rows {
        row?.iter().try_for_each(|x| waiting.write_all(&x.to_ne_bytes())).with_context(failed)?;
        count += 1;
    }
    let mut waiting = waiting.into_inner().with_context(failed)?;
    waiting.rewind()?;
    npy::write_header(&mut *out, DType::F32, &[&[count], row_shape].concat())?;
    io::copy(&mut waiting, out)?;
    Ok(())
}
