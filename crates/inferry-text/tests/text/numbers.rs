use inferry_text::{Flag, Format, Notation, TextError, parse};

use crate::{list, memory};

#[test]
fn floats_are_printed_as_in_c() {
    let numbers = [-2.5, 1e-5, 123456792.0, 0.0, f64::INFINITY];
    let check = |notation, precision, flag, width, want: [&str; 5]| {
        let format = Format { width, precision, notation, flag };
        assert_eq!(format.floats(&numbers, &memory()).unwrap(), list(want), "{format:?}");
    };
    let (zeros, point) = (Some(Flag::Zeros), Some(Flag::Point));
    check(Notation::Fixed, Some(1), zeros, 5, ["-02.5", "000.0", "123456792.0", "000.0", "  inf"]);
    check(Notation::Fixed, Some(0), point, 0, ["-2.", "0.", "123456792.", "0.", "inf"]);
    check(Notation::General, None, None, 0, ["-2.5", "1e-05", "1.23457e+08", "0", "inf"]);
    check(Notation::General, Some(0), None, 0, ["-2", "1e-05", "1e+08", "0", "inf"]);
    check(
        Notation::General,
        None,
        point,
        0,
        ["-2.50000", "1.00000e-05", "1.23457e+08", "0.00000", "inf"],
    );
    check(
        Notation::Scientific,
        Some(0),
        point,
        0,
        ["-2.e+00", "1.e-05", "1.e+08", "0.e+00", "inf"],
    );
}

#[test]
fn integers_take_signs_and_widths() {
    let print = |flag| {
        Format { width: 4, flag: Some(flag), ..Format::default() }.integers(&[7, -7], &memory())
    };
    assert_eq!(print(Flag::Left).unwrap(), list(["7   ", "-7  "]));
    assert_eq!(print(Flag::Plus).unwrap(), list(["  +7", "  -7"]));
    let huge = Format { width: usize::MAX, ..Format::default() };
    assert!(matches!(huge.integers(&[1], &memory()), Err(TextError::Memory(_))));
}

#[test]
fn numbers_are_parsed_whole_or_refused() {
    assert_eq!(parse::<i32>(b"\x0b+010\n").unwrap(), 10);
    for (text, want) in
        [("0x1.8p1", 3.0), ("-0x1", -1.0), ("1e50", f32::INFINITY), (".5", 0.5), ("5.", 5.0)]
    {
        assert_eq!(parse::<f32>(text.as_bytes()).unwrap(), want);
    }
    assert_eq!(parse::<f64>(b"0x1p-1074").unwrap(), f64::from_bits(1));
    for text in ["", "1e", "+-1", "- 1", "0x", "1 2"] {
        assert!(parse::<f64>(text.as_bytes()).is_err(), "{text}");
    }
    assert!(parse::<i32>(b"2147483648").is_err() && parse::<u32>(b"-0").is_err());
}
