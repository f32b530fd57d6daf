use inferry_text::{Case, Rows, Split, Unit, decode_base64, encode_base64, join, join_rows};

use crate::{list, memory};

#[test]
fn the_rest_after_the_last_cut_is_a_token() {
    let texts = list(["", "  ", " a  b ", "a"]);
    let check = |split: Split, values: &[&str], splits: [usize; 5]| {
        let want = Rows { values: list(values), splits: splits.to_vec() };
        assert_eq!(split.apply(&texts, &memory()).unwrap(), want, "{split:?}");
    };
    check(Split::Whitespace { most_cuts: Some(0) }, &["", "  ", " a  b ", "a"], [0, 1, 2, 3, 4]);
    check(Split::Whitespace { most_cuts: Some(1) }, &["a", "b ", "a", ""], [0, 0, 0, 2, 4]);
    let once = Split::Separator { separator: b" ", most_cuts: Some(1) };
    check(once, &["", "", " ", "", "a  b ", "a"], [0, 1, 3, 5, 6]);
}

#[test]
fn joining_undoes_splitting() {
    let texts = list([&b"a, b,, \xff"[..], b"", b", "]);
    let at_commas = Split::Separator { separator: b", ", most_cuts: None };
    for (split, separator) in [(Split::Bytes, &b""[..]), (at_commas, b", ")] {
        let Rows { values, splits } = split.apply(&texts, &memory()).unwrap();
        assert_eq!(join_rows(&values, &splits, separator, &memory()).unwrap(), texts);
    }
}

#[test]
fn a_single_string_is_joined_to_each_of_a_list() {
    let (one, two) = (list(["x"]), list(["a", "b"]));
    assert_eq!(join(&[&one, &two], b"-", &memory()).unwrap(), list(["x-a", "x-b"]));
    assert!(join(&[&two, &list([""; 3])], b"", &memory()).is_err());
}

#[test]
fn full_case_mappings_see_context_and_repair_text() {
    let texts = list([&b"A\xffB\xe2\x82"[..], "ΑΣ İ Σ".as_bytes()]);
    assert_eq!(Case::Lower.apply(&texts), list(["a\u{fffd}b\u{fffd}", "ας i\u{307} σ"]));
}

#[test]
fn substrings_count_from_either_end() {
    let part = |position, len| Unit::Char.substring("aé€".as_bytes(), position, len).ok();
    assert_eq!(part(-2, 1), Some("é".as_bytes()));
    assert_eq!(part(1, 9), Some("é€".as_bytes()));
    assert_eq!(part(3, 1), Some(&b""[..]));
    assert_eq!([part(4, 1), part(-4, 1), part(i64::MIN, 1)], [None; 3]);
}

#[test]
fn base64_is_url_safe_with_optional_padding() {
    let (bytes, text) = (list([&b"\xfb\xff\xbf"[..], b"a"]), list(["-_-_", "YQ"]));
    assert_eq!(encode_base64(&bytes, false), text);
    assert_eq!(decode_base64(&text).unwrap(), bytes);
    assert_eq!(decode_base64(&encode_base64(&bytes, true)).unwrap(), bytes);
    assert!(decode_base64(&list(["+/+/"])).is_err());
}
