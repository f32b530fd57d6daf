//! Element types.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Float,
    Signed,
    Unsigned,
    Complex,
    Other,
}

macro_rules! dtypes {
    ($($variant:ident = $code:literal, $name:literal, $bits:literal, $class:ident, $doc:literal;)*) => {
        /// The type of a tensor's elements. Types narrower than a byte take a byte each in memory.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum DType {
            $(#[doc = $doc] $variant = $code,)*
        }

        impl DType {
            /// Every element type.
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            /// The name shown to users, such as `float32`.
            pub const fn name(self) -> &'static str {
                match self { $(DType::$variant => $name,)* }
            }

            /// The bits that carry a value; 0 for strings.
            pub const fn bits(self) -> usize {
                match self { $(DType::$variant => $bits,)* }
            }

            const fn class(self) -> Class {
                match self { $(DType::$variant => Class::$class,)* }
            }
        }
    };
}

dtypes! {
    F32 = 1, "float32", 32, Float, "IEEE single precision.";
    U8 = 2, "uint8", 8, Unsigned, "Unsigned 8-bit integer.";
    I8 = 3, "int8", 8, Signed, "Signed 8-bit integer.";
    U16 = 4, "uint16", 16, Unsigned, "Unsigned 16-bit integer.";
    I16 = 5, "int16", 16, Signed, "Signed 16-bit integer.";
    I32 = 6, "int32", 32, Signed, "Signed 32-bit integer.";
    I64 = 7, "int64", 64, Signed, "Signed 64-bit integer.";
    String = 8, "string", 0, Other, "Any bytes, not only UTF-8.";
    Bool = 9, "bool", 8, Other, "A byte that is 0 or 1.";
    F16 = 10, "float16", 16, Float, "IEEE half precision.";
    F64 = 11, "float64", 64, Float, "IEEE double precision.";
    U32 = 12, "uint32", 32, Unsigned, "Unsigned 32-bit integer.";
    U64 = 13, "uint64", 64, Unsigned, "Unsigned 64-bit integer.";
    Complex64 = 14, "complex64", 64, Complex, "Two `f32`: a [`Complex32`](crate::Complex32).";
    Complex128 = 15, "complex128", 128, Complex, "Two `f64`: a [`Complex64`](crate::Complex64).";
    BF16 = 16, "bfloat16", 16, Float, "The upper half of an `f32`.";
    F8E4M3FN = 17, "float8e4m3fn", 8, Float, "4 exponent and 3 mantissa bits; no infinity.";
    F8E4M3FNUZ = 18, "float8e4m3fnuz", 8, Float, "4 exponent and 3 mantissa bits; no infinity or -0.";
    F8E5M2 = 19, "float8e5m2", 8, Float, "5 exponent and 2 mantissa bits.";
    F8E5M2FNUZ = 20, "float8e5m2fnuz", 8, Float, "5 exponent and 2 mantissa bits; no infinity or -0.";
    U4 = 21, "uint4", 4, Unsigned, "Unsigned integer in a byte's low 4 bits.";
    I4 = 22, "int4", 4, Signed, "Two's complement integer in a byte's low 4 bits.";
    F4E2M1 = 23, "float4e2m1", 4, Float, "2 exponent bits and 1 mantissa bit; only finite.";
    F8E8M0 = 24, "float8e8m0", 8, Float, "An unsigned power of two, or NaN.";
    U2 = 25, "uint2", 2, Unsigned, "Unsigned integer in a byte's low 2 bits.";
    I2 = 26, "int2", 2, Signed, "Two's complement integer in a byte's low 2 bits.";
    F6E2M3 = 27, "float6e2m3", 6, Float, "2 exponent and 3 mantissa bits; only finite.";
    F6E3M2 = 28, "float6e3m2", 6, Float, "3 exponent and 2 mantissa bits; only finite.";
}

impl DType {
    /// The number that stands for this type in files. It is the same as ONNX's.
    pub const fn code(self) -> i32 {
        self as i32
    }

    /// The type with this [`code`](Self::code).
    pub fn from_code(code: i64) -> Option<DType> {
        Self::ALL.iter().copied().find(|dtype| i64::from(dtype.code()) == code)
    }

    /// The type with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<DType> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// The bytes an element takes in memory; 0 for strings, whose sizes vary.
    pub const fn size(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// Whether this is a real floating-point type of any width.
    pub const fn is_float(self) -> bool {
        matches!(self.class(), Class::Float)
    }

    /// Whether this is a signed or unsigned integer type.
    pub const fn is_integer(self) -> bool {
        matches!(self.class(), Class::Signed | Class::Unsigned)
    }

    /// Whether this is an unsigned integer type.
    pub const fn is_unsigned(self) -> bool {
        matches!(self.class(), Class::Unsigned)
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self.class(), Class::Complex)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
