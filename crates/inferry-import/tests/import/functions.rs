//! The rule functions, on a node with `format` NHWC and `strides` [1, 2, 3, 4].

use inferry_import::ImportError;
use inferry_ir::{Attr, AttrKind};

use crate::support::{assert_refused, map, toy_rules};

fn apply(rule: &str) -> Result<String, ImportError> {
    let mut rules = toy_rules(&[("Pool", &format!("opName: 'Any' rule {{ {rule} }}"))]);
    rules.add_function("sum", |call| match call.value_as(AttrKind::Ints)? {
        Some(Attr::Ints(numbers)) => Ok(Some(Attr::Int(numbers.iter().sum()))),
        _ => Ok(None),
    });
    map(&rules, 1, "y = Pool(x)", &[])
}

fn entry(function: &str, target: &str, value: &str) -> Result<String, ImportError> {
    apply(&format!(
        "functionName: '{function}' inputToOutput {{ key: '{target}' value: '{value}' }}"
    ))
}

#[test]
fn each_function_computes_its_target() {
    for (function, target, value, expected) in [
        ("literal", "list", "[0, 2]", "(x) list=[0, 2]"),
        ("literal", "n", "true", "(x) n=1"),
        ("literal", "mode", "same as before", "(x) mode=same as before"),
        ("literal", "b", "-1", "(x, int64:-1)"),
        ("valuemapping", "mode", "format", "(x) mode=NHWC"),
        ("listnumbertondarray", "b", "strides", "(x, int64[1 2 3 4])"),
        ("count", "n", "strides", "(x) n=4"),
        ("pick", "list", "strides: -1, 1", "(x) list=[4, 2]"),
        ("lookup", "list", "format: NCHW=[0, 1], NHWC=[2, 3]", "(x) list=[2, 3]"),
        ("lookup", "scale", "format: NCHW=1, *=0.5", "(x) scale=0.5"),
        ("lookup", "n", "format: NHWC=", "(x)"),
        ("stringequals", "n", "format: NHWC", "(x) n=1"),
        ("stringnotequalsadapterrule", "n", "format: NHWC", "(x) n=0"),
        ("stringcontains", "n", "format: HW", "(x) n=1"),
        ("stringtoindex", "n", "format: NCHW, NHWC", "(x) n=1"),
        ("listattributevaluelookuptoindex", "n", "strides: 2", "(x) n=3"),
        ("conditionalfieldvalueintindex", "n", "format: NCHW, 2, 1, strides", "(x) n=2"),
        ("ndarraysizeat", "n", "strides: 0", "(x) n=4"),
        ("sum", "scale", "strides", "(x) scale=10"),
    ] {
        assert_eq!(
            entry(function, target, value).unwrap(),
            format!("y = Any{expected}"),
            "{function}"
        );
    }
}

#[test]
fn any_number_but_zero_is_true() {
    for (function, expected) in
        [("invertbooleannumber", "y = Any(a) n=1"), ("not", "y = Any(a) n=0")]
    {
        let rule = format!(
            "opName: 'Any' rule {{ functionName: '{function}' inputToOutput {{ key: 'n' value: 'axis' }} }}"
        );
        let mapped =
            map(&toy_rules(&[("Pair", &rule)]), 1, "y = Pair(a)", &[("axis", Attr::Int(-1))]);
        assert_eq!(mapped.unwrap(), expected);
    }
}

#[test]
fn parameters_may_be_written_as_nd4j_does() {
    let element =
        "ruleName: 'listattributevaluelookuptoindex' inputToOutput { key: 'n' value: 'strides' }
        transformerArgs { key: 'n' transformerArgs { int64Value: 1 } }
        transformerArgs { key: 'n' transformerArgs { int64Value: 3 } }";
    assert_eq!(apply(element).unwrap(), "y = Any(x) n=4");
    let constants = "functionName: 'argdescriptorconstant' transformerArgs { key: 'value'
        transformerArgs { name: 'n' argType: INT64 } transformerArgs { name: 'scale' floatValue: 0.5 } }";
    assert_eq!(apply(constants).unwrap(), "y = Any(x) n=0 scale=0.5");
}

#[test]
fn a_value_that_a_function_has_no_answer_for_is_refused() {
    assert_refused(
        entry("lookup", "n", "format: A=1, B=2"),
        "is \"NHWC\"; the supported values are A, B",
    );
    assert_refused(entry("stringtoindex", "n", "format: A"), "is \"NHWC\"");
    assert_refused(entry("pick", "list", "strides: 4"), "no element 4");
    assert_refused(entry("valuemapping", "n", "strides"), "expected type int, found int64[4]");
}

#[test]
fn spatial_functions_refuse_what_they_would_drop() {
    let spatial = |function: &str, format: &str, list: &[i64]| {
        let rule = format!(
            "opName: 'Any' rule {{ functionName: '{function}' inputToOutput {{ key: 'list' value: 'strides: format' }} }}"
        );
        let attrs = [("format", format.into()), ("strides", list.to_vec().into())];
        map(&toy_rules(&[("Pool", &rule)]), 1, "y = Pool(x)", &attrs)
    };
    for (function, format, list, expected) in [
        ("spatialaxes", "NHWC", &[1, 2, 3, 1][..], " list=[2, 3]"),
        ("spatialaxes", "NCHW", &[1, 1, 2, 3], " list=[2, 3]"),
        ("spatialpads", "NHWC", &[0, 0, 1, 2, 3, 4, 0, 0], " list=[1, 3, 2, 4]"),
        ("spatialpads", "NHWC", &[], ""),
    ] {
        assert_eq!(spatial(function, format, list).unwrap(), format!("y = Any(x){expected}"));
    }
    let error = spatial("spatialaxes", "NCHW", &[1, 2, 3, 1]).unwrap_err();
    assert!(error.to_string().contains("the batch and the channels"), "{error}");
}
