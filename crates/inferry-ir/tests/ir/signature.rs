use inferry_ir::{Attr, Node, Signature, ValueId};
use inferry_proto::nd4j::OpDescriptor;

fn signature(text: &str) -> Signature {
    text.parse().unwrap()
}

#[test]
fn defaults_are_read_by_type() {
    let parsed =
        signature(r#"Op(x) -> (y) {s: string = "a\"\x00", f: float = -1e-5, l: ints = [1, -2]}"#);
    assert_eq!(parsed.default_of("s"), Some(&Attr::from("a\"\0")));
    assert_eq!(parsed.default_of("f"), Some(&Attr::Float(-1e-5)));
    assert_eq!(parsed.default_of("l"), Some(&Attr::Ints(vec![1, -2])));
    assert!("Op(x) -> (y) {a: int = x}".parse::<Signature>().is_err());
}

#[test]
fn a_descriptor_keeps_names_and_types() {
    let original = signature("Op(x, y?, rest...) -> (z) {a: ints, b: graph, c: string?, d: type}");
    assert_eq!(Signature::from(&OpDescriptor::from(&original)), original);
}

#[test]
fn a_node_that_does_not_fit_is_told_why() {
    let (op, id) = (signature("Op(x, y?) -> (z) {axis: int}"), Some(ValueId::from_index(0)));
    let fault = |node: Node| op.check(&node).unwrap_err().to_string();
    assert!(op.check(&Node::new("Op", [id], [id]).with("axis", 1)).is_ok());
    assert!(fault(Node::new("Op", [None, id], [id])).contains(r#"input "x" is missing"#));
    assert!(fault(Node::new("Op", [id; 3], [id])).contains("at most 2"));
    assert!(fault(Node::new("Op", [id], [id])).contains(r#""axis" is missing"#));
    assert!(
        fault(Node::new("Op", [id], [id]).with("axis", "one"))
            .contains("type string, expected int")
    );
}
