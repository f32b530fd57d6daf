//! A `.npy` array written a row at a time.

use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use anyhow::Result;
use inferry::DType;
use inferry::tensor::npy;

/// The header holds the number of rows, so they wait in a file beside `path` until that is known.
pub(crate) fn write(
    out: &mut dyn Write,
    path: &Path,
    row_shape: &[usize],
    rows: impl Iterator<Item = Result<Vec<f32>>>,
) -> Result<()> {
    let folder = std::path::absolute(path)?.with_file_name("");
    let (mut waiting, mut count) = (BufWriter::new(tempfile::tempfile_in(folder)?), 0);
    for row in rows {
        row?.iter().try_for_each(|x| waiting.write_all(&x.to_ne_bytes()))?;
        count += 1;
    }
    let mut waiting = waiting.into_inner()?;
    waiting.rewind()?;
    npy::write_header(&mut *out, DType::F32, &[&[count], row_shape].concat())?;
    io::copy(&mut waiting, out)?;
    Ok(())
}
