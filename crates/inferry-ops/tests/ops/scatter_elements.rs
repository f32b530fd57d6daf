//! ScatterElements of whole slices and of single elements, against one update at a time.

use inferry_tensor::{DType, Memory, Tensor, row_major_strides};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{iota, op, tensor};

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn scattering_matches_one_update_at_a_time(
        sizes in prop::collection::vec(1usize..4, 1..5),
        (axis, along, shortened) in (0usize..4, 0usize..5, 0usize..8),
        draws in prop::collection::vec(0i64..60, 135),
        (by_slices, spoiled, adds) in any::<(bool, bool, bool)>(),
        dtype in prop::sample::select(vec![DType::U8, DType::I16, DType::F32, DType::I64]),
    ) {
        let (axis, mut shape) = (axis % sizes.len(), sizes.clone());
        if let Some(size) = shape.get_mut(shortened) {
            *size -= 1;
        }
        shape[axis] = along;
        let (len, size) = (shape.iter().product(), sizes[axis] as i64);
        let slice = if by_slices { shape[axis + 1..].iter().product() } else { 1 };
        let mut indices = Vec::from_iter((0..len).map(|at| draws[at / slice] % (2 * size) - size));
        if let Some(last) = indices.last_mut().filter(|_| spoiled) {
            *last = (*last + 1) % size;
        }
        let updates = Vec::from_iter((0..len).map(|at| at as i64 % 31 + 1));

        let mut want = iota(&sizes).as_slice::<i64>().unwrap().to_vec();
        let (from, to) = (row_major_strides(&shape), row_major_strides(&sizes));
        for at in 0..len {
            let index = indices[at].rem_euclid(size) as usize;
            let coordinate = |i: usize| if i == axis { index } else { at / from[i] % shape[i] };
            let place: usize = (0..shape.len()).map(|i| coordinate(i) * to[i]).sum();
            want[place] = updates[at] + if adds { want[place] } else { 0 };
        }
        let cast = |tensor: Tensor| tensor.cast(dtype, &Memory::default()).unwrap();
        let got = op("ScatterElements")
            .attr("axis", axis as i64)
            .attr("reduction", if adds { "add" } else { "none" })
            .input(cast(iota(&sizes)))
            .input(tensor(&shape, indices))
            .input(cast(tensor(&shape, updates)))
            .run();
        prop_assert_eq!(got, cast(tensor(&sizes, want)));
    }
}

#[test]
fn a_slice_out_of_range_is_refused() {
    let scatter = op("ScatterElements").input(iota(&[2, 3])).input(tensor(&[1, 3], [2i64; 3]));
    assert!(scatter.input(iota(&[1, 3])).error().contains("index 2 is out of range"));
}
