//! The ops that sample images on grids, in regions and in windows.

use crate::support::{assert_close, ints, noise, op, tensor};

#[test]
fn an_identity_grid_gives_the_image_back() {
    let image = noise(&[1, 2, 3, 4], 1);
    for aligned in [0i64, 1] {
        let theta = tensor(&[1, 2, 3], [1f32, 0., 0., 0., 1., 0.]);
        let grid = op("AffineGrid")
            .attr("align_corners", aligned)
            .input(theta)
            .input(ints(&[1, 2, 3, 4]))
            .run();
        for mode in ["nearest", "linear", "cubic"] {
            let sample = op("GridSample").attr("align_corners", aligned).attr("mode", mode);
            assert_close(&sample.input(image.clone()).input(grid.clone()).run(), &image);
        }
    }
}

#[test]
fn a_deformable_convolution_without_offsets_is_a_plain_one() {
    let case = |name| {
        op(name)
            .attr("group", 2i64)
            .attr("strides", vec![2i64, 1])
            .attr("pads", vec![1i64, 0, 0, 1])
            .input(noise(&[2, 4, 5, 4], 2))
            .input(noise(&[6, 2, 2, 3], 3))
    };
    let deformed =
        case("DeformConv").input(tensor(&[2, 12, 3, 3], [0f32; 216])).input(noise(&[6], 4));
    assert_close(&deformed.run(), &case("Conv").input(noise(&[6], 4)).run());
}

#[test]
fn regions_are_pooled_from_their_own_image() {
    let case = |image: f32| {
        op("MaxRoiPool")
            .attr("pooled_shape", vec![1i64, 2])
            .input(tensor(&[2, 1, 2, 3], (0..12u8).map(f32::from)))
            .input(tensor(&[1, 5], [image, 0., 0., 2., 1.]))
    };
    assert_eq!(case(1.).run(), tensor(&[1, 1, 1, 2], [10f32, 11.]));
    assert!(case(2.).error().contains("out of range"));
}

#[test]
fn a_region_of_endless_samples_is_refused() {
    let align =
        op("RoiAlign").input(noise(&[1, 1, 2, 2], 5)).input(tensor(&[1, 4], [0f32, 0., 1e30, 1.]));
    assert!(align.input(ints(&[0])).error().contains("samples"));
}

#[test]
fn overlapping_windows_add_up() {
    let fold = |size| {
        op("Col2Im")
            .input(tensor(&[1, 2, 2], [1i32, 2, 30, 40]))
            .input(ints(&[size]))
            .input(ints(&[2]))
    };
    assert_eq!(fold(3).run(), tensor(&[1, 1, 3], [1i32, 32, 40]));
    assert!(fold(4).error().contains("must be"));
}

#[test]
fn unpooling_checks_its_indices() {
    let unpool = |place: i64| {
        op("MaxUnpool")
            .attr("kernel_shape", vec![2i64])
            .input(tensor(&[1, 1, 1], [7f32]))
            .input(tensor(&[1, 1, 1], [place]))
    };
    assert_eq!(unpool(1).run(), tensor(&[1, 1, 2], [0f32, 7.]));
    assert!(unpool(2).error().contains("out of range"));
}
