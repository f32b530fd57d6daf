//! Columns of strings, through Arrow's C data interface and C stream interface.

#![expect(unsafe_code, reason = "the interface is C's")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{mem, slice};

use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::bad_input;

#[repr(C)]
struct Schema {
    format: *const c_char,
    name: *const c_char,
    metadata: *const c_char,
    flags: i64,
    child_count: i64,
    children: *mut c_void,
    dictionary: *mut c_void,
    release: Option<unsafe extern "C" fn(*mut Schema)>,
    private: *mut c_void,
}

#[repr(C)]
struct Array {
    length: i64,
    null_count: i64,
    offset: i64,
    buffer_count: i64,
    child_count: i64,
    buffers: *const *const u8,
    children: *mut c_void,
    dictionary: *mut c_void,
    release: Option<unsafe extern "C" fn(*mut Array)>,
    private: *mut c_void,
}

#[repr(C)]
struct Stream {
    get_schema: unsafe extern "C" fn(*mut Stream, *mut Schema) -> c_int,
    get_next: unsafe extern "C" fn(*mut Stream, *mut Array) -> c_int,
    get_last_error: *const c_void,
    release: *const c_void,
    private: *mut c_void,
}

impl Drop for Schema {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: only one that a stream has filled in is ever owned, and it is released once.
            unsafe { release(self) }
        }
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: as for a schema.
            unsafe { release(self) }
        }
    }
}

/// Takes each row's bytes, or `None` for a null.
type Visit<'a> = dyn FnMut(Option<&[u8]>) -> PyResult<()> + 'a;

/// Visits the rows of `column`. Tells whether it is Arrow's at all.
pub(crate) fn visit_strings(column: &Bound<'_, PyAny>, visit: &mut Visit<'_>) -> PyResult<bool> {
    if let Some(export) = column.getattr_opt("__arrow_c_array__")? {
        let capsules: (Bound<PyCapsule>, Bound<PyCapsule>) = export.call0()?.extract()?;
        let schema = capsules.0.pointer_checked(Some(c"arrow_schema"))?.cast();
        let array = capsules.1.pointer_checked(Some(c"arrow_array"))?.cast();
        // SAFETY: capsules of these names hold these structures, and release them when they go.
        unsafe { visit_array(schema.as_ref(), array.as_ref(), visit) }?;
    } else if let Some(export) = column.getattr_opt("__arrow_c_stream__")? {
        let capsule = export.call0()?.cast_into::<PyCapsule>()?;
        let stream =
            capsule.pointer_checked(Some(c"arrow_array_stream"))?.cast::<Stream>().as_ptr();
        let check = |code| match code {
            0 => Ok(()),
            _ => Err(bad_input(format_args!("the Arrow stream failed with the code {code}"))),
        };
        // SAFETY: as above. Zeros are a structure that holds nothing, as the one that ends a stream does.
        unsafe {
            let mut schema = mem::zeroed();
            check(((*stream).get_schema)(stream, &mut schema))?;
            loop {
                let mut array: Array = mem::zeroed();
                check(((*stream).get_next)(stream, &mut array))?;
                if array.release.is_none() {
                    break;
                }
                visit_array(&schema, &array, visit)?;
            }
        }
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// # Safety
/// The two must be as the interface specifies, and belong together.
unsafe fn visit_array(schema: &Schema, array: &Array, visit: &mut Visit<'_>) -> PyResult<()> {
    /// A view holds a string of up to this length itself.
    const INLINE: usize = 12;
    let mut rows = array.offset as usize..(array.offset + array.length) as usize;
    // SAFETY: the caller's promise, and each format is read as its layout is specified.
    unsafe {
        let buffer = |index: usize| *array.buffers.add(index);
        let int = |at: usize| buffer(1).cast::<i32>().add(at).read_unaligned() as usize;
        let long = |at: usize| buffer(1).cast::<i64>().add(at).read_unaligned() as usize;
        // An empty string's buffer may be null.
        let bytes = |index, start: usize, len| match len {
            0 => &[][..],
            _ => slice::from_raw_parts(buffer(index).add(start), len),
        };
        let string: &dyn Fn(usize) -> &'static [u8] = match CStr::from_ptr(schema.format).to_bytes()
        {
            b"n" => return rows.try_for_each(|_| visit(None)),
            b"u" => &|row| bytes(2, int(row), int(row + 1) - int(row)),
            b"U" => &|row| bytes(2, long(row), long(row + 1) - long(row)),
            b"vu" => &|row| match int(4 * row) {
                len @ ..=INLINE => bytes(1, 16 * row + 4, len),
                len => bytes(2 + int(4 * row + 2), int(4 * row + 3), len),
            },
            other => {
                let format = other.escape_ascii();
                return Err(bad_input(format_args!(
                    "expected an Arrow column of strings, found the format \"{format}\""
                )));
            }
        };
        let is_valid =
            |row: usize| buffer(0).is_null() || (*buffer(0).add(row / 8) >> (row % 8)) & 1 == 1;
        rows.try_for_each(|row| visit(is_valid(row).then(|| string(row))))
    }
}
