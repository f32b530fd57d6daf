use inferry_text::{Codec, Encoding, OnError};

use crate::{list, memory};

#[test]
fn malformed_text_is_replaced_in_the_same_pieces_as_in_tensorflow() {
    let check = |name, text: &[u8], want: &[(usize, char)]| {
        let codec = Codec { replacement: '?', ..Codec::default() };
        let rows = codec.decode(&list([text]), Encoding::from_name(name).unwrap(), &memory());
        assert_eq!(rows.unwrap().row(0), want, "{name} {text:?}");
    };
    check("utf8", b"\xe2\x82a", &[(0, '?'), (2, 'a')]);
    check("UTF-8", b"\xed\xa0\x80", &[(0, '?'), (1, '?'), (2, '?')]);
    check("UTF-16-BE", b"\xd8\0\0a\0", &[(0, '?'), (2, 'a'), (4, '?')]);
    check("UTF-16-BE", b"\xd8\0\0", &[(0, '?')]);
    check("UTF-16", b"\xff\xfea\0", &[(0, 'a')]);
    check("UTF-32-BE", b"\0\0\0a\0\x11\0\0\0", &[(0, 'a'), (4, '?'), (8, '?')]);
    check("ISO-8859-1", b"\xff", &[(0, 'ÿ')]);
    check("US-ASCII", b"\x80", &[(0, '?')]);
}

#[test]
fn transcoding_there_and_back_changes_nothing() {
    let (codec, texts) =
        (Codec { on_error: OnError::Fail, ..Codec::default() }, list(["aé€𝄞", ""]));
    for encoding in [Encoding::Utf16Be, Encoding::Utf16Le, Encoding::Utf32Be, Encoding::Utf32Le] {
        let there = codec.transcode(&texts, Encoding::Utf8, encoding, &memory()).unwrap();
        assert_eq!(codec.transcode(&there, encoding, Encoding::Utf8, &memory()).unwrap(), texts);
    }
}

#[test]
fn numbers_that_are_no_characters_follow_the_policy() {
    let encode = |on_error| {
        Codec { on_error, ..Codec::default() }.encode(&[97, 0xd800, -1], &[0, 3], Encoding::Utf8)
    };
    assert_eq!(encode(OnError::Replace).unwrap(), list(["a\u{fffd}\u{fffd}"]));
    assert_eq!(encode(OnError::Skip).unwrap(), list(["a"]));
    assert!(encode(OnError::Fail).is_err());
}
