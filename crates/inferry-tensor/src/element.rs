//! The Rust types that tensors hold.

use std::fmt::Debug;

use crate::{Complex32, Complex64, DType, bf16, f16};

pub(crate) mod sealed {
    pub trait FromBytes: Sized {
        fn from_bytes(bytes: &[u8]) -> &[Self];
        fn from_bytes_mut(bytes: &mut [u8]) -> &mut [Self];
    }
}

/// A Rust type of fixed size that a tensor can hold. Strings live in [`Strings`](crate::Strings).
pub trait Element:
    sealed::FromBytes + bytemuck::NoUninit + Default + PartialEq + Debug + Send + Sync
{
    /// The element type that this Rust type stands for.
    const DTYPE: DType;
}

macro_rules! plain_elements {
    ($($type:ty: $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::FromBytes for $type {
            #[inline]
            fn from_bytes(bytes: &[u8]) -> &[Self] {
                bytemuck::cast_slice(bytes)
            }

            #[inline]
            fn from_bytes_mut(bytes: &mut [u8]) -> &mut [Self] {
                bytemuck::cast_slice_mut(bytes)
            }
        }
    )*};
}

plain_elements!(
    f32: F32, f64: F64, f16: F16, bf16: BF16, i8: I8, i16: I16, i32: I32, i64: I64,
    u8: U8, u16: U16, u32: U32, u64: U64, Complex32: Complex64, Complex64: Complex128
);

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

#[expect(unsafe_code, reason = "a safe cast would check a mask one byte at a time")]
impl sealed::FromBytes for bool {
    fn from_bytes(bytes: &[u8]) -> &[Self] {
        assert!(bytes.iter().fold(0, |all, byte| all | byte) <= 1, "a bool is 0 or 1");
        // SAFETY: a bool has the size and alignment of a byte, and each byte is 0 or 1.
        unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len()) }
    }

    fn from_bytes_mut(bytes: &mut [u8]) -> &mut [Self] {
        make_boolean(bytes);
        // SAFETY: as above, and any bool that is written is a valid byte.
        unsafe { std::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len()) }
    }
}

/// Recycled buffers and files may hold any byte, but a `bool` must be 0 or 1.
pub(crate) fn make_boolean(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
}
