use crate::support::{ints, iota, op, tensor};

#[test]
fn depth_to_space_undoes_space_to_depth() {
    for (mode, channels_last) in [("DCR", 0), ("DCR", 1), ("CRD", 0), ("CRD", 1)] {
        let case = |name| {
            op(name).attr("blocksize", 2).attr("mode", mode).attr("channels_last", channels_last)
        };
        let deep = case("SpaceToDepth").input(iota(&[2, 4, 6, 2])).run();
        assert_eq!(deep.shape(), if channels_last == 1 { [2, 2, 3, 8] } else { [2, 16, 3, 1] });
        assert_eq!(case("DepthToSpace").input(deep).run(), iota(&[2, 4, 6, 2]));
    }
}

#[test]
fn blocks_must_divide_the_input() {
    for size in [0, -2, 3, i64::MAX] {
        let case = op("DepthToSpace").attr("blocksize", size).input(iota(&[1, 4, 1, 1]));
        assert!(case.error().contains("does not divide"));
    }
}

#[test]
fn batch_to_space_undoes_space_to_batch() {
    let run = |name, x| op(name).input(x).input(ints(&[2])).input(tensor(&[1, 2], [1i32, 0])).run();
    let batched = run("SpaceToBatch", iota(&[2, 3]));
    assert_eq!(batched, tensor(&[4, 2], [0i64, 1, 0, 4, 0, 2, 3, 5]));
    assert_eq!(run("BatchToSpace", batched), iota(&[2, 3]));
}
