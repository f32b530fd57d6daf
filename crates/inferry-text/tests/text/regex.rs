use inferry_text::{Matcher, Replacer, TextError};

use crate::{list, memory};

#[test]
fn replacing_agrees_with_re2() {
    let cases: &[(&str, &str, &str, &[u8])] = &[
        ("a", r"\2", "bab", b"bab"),
        ("a", r"x\q", "bab", b"bxb"),
        ("b*", "-", "abbc", b"-a-c-"),
        ("", "-", "aé", "-a-é-".as_bytes()),
        (r"\B", "-", "aé b", b"a\xc3-\xa9- b"),
        (r"\C", "-", "é", b"--"),
        ("a{,2}", "-", "a{,2}", b"-"),
        ("a{02}", "-", "aa", b"aa"),
        (r"\101\0", "-", "A\0", b"-"),
        (r"(?i)\w", "-", "K\u{212a}\u{17f}", b"---"),
        (r"(?i)\W", "-", "K\u{212a}!", "K\u{212a}-".as_bytes()),
        (r"\p{^L}\PL", "-", "11", b"-"),
        (r"\pC", "-", "\u{378}\x01", "\u{378}-".as_bytes()),
        (r"\p{Greek}", "-", "α\u{342}", "-\u{342}".as_bytes()),
        ("[a-b-c]", "-", "-c", b"--"),
        (r"[\d-x]", "+", "-x", b"++"),
        ("[]a]", "-", "]", b"-"),
        ("(?P<n>a)(?<n>b)", r"\2", "ab", b"b"),
        ("^*a", "-", "a", b"-"),
        (r"\_\ ", "-", "_ ", b"-"),
        ("(?)a", "-", "a", b"-"),
        ("(?ii)a", "-", "A", b"-"),
        ("(a*)*", r"<\1>", "aab", b"<aa>b<>"),
        ("(|a)*", r"<\0>", "aab", b"<>a<>a<>b<>"),
    ];
    for (pattern, rewrite, text, want) in cases {
        let found = Replacer::all(pattern, rewrite).unwrap().apply(&list([text]), &memory());
        assert_eq!(found.unwrap(), list([want]), "{pattern}");
    }
}

#[test]
fn what_re2_refuses_is_refused() {
    for pattern in [
        "a**", "a{2}{3}", "a{1001}", r"\1", "(?x)a", r"\Z", "a)(b", "(a", "[a", "[b-a]", r"a\",
        "(?=a)", "*",
    ] {
        assert!(matches!(Matcher::new(pattern), Err(TextError::Pattern { .. })), "{pattern}");
    }
}

#[test]
fn a_full_match_ignores_flags_and_open_quotes_at_the_end() {
    assert!(!Matcher::new("(?m)a").unwrap().matches(b"a\n"));
    assert!(Matcher::new(r"\Qa)").unwrap().matches(b"a)"));
}

#[test]
fn a_result_too_large_for_memory_is_refused() {
    let replacer = Replacer::all("a+", r"\0".repeat(1000)).unwrap();
    assert!(matches!(
        replacer.apply(&list(["a".repeat(50_000)]), &memory()),
        Err(TextError::Memory(_))
    ));
}

#[test]
fn a_delimiter_that_can_be_empty_is_refused() {
    let splitter = inferry_text::Splitter::new(" *").unwrap();
    assert!(splitter.apply(&list(["a b"]), &memory()).unwrap_err().to_string().contains("empty"));
}
