//! RoiAlign on many channels and regions, against one sample at a time.

use crate::support::{assert_close, ints, noise, op, tensor};

const SIZE: [usize; 2] = [5, 6];
const BINS: [usize; 2] = [3, 4];

/// The four weighted pixels around a point. They are zeros if it is outside the image.
fn corners(plane: &[f32], point: [f32; 2]) -> [f32; 4] {
    if (0..2).any(|axis| point[axis] < -1.0 || point[axis] > SIZE[axis] as f32) {
        return [0.0; 4];
    }
    [[0, 0], [0, 1], [1, 0], [1, 1]].map(|corner| {
        let [(y, y_weight), (x, x_weight)] = [0, 1].map(|axis| {
            let at = point[axis].clamp(0.0, (SIZE[axis] - 1) as f32);
            let pixel = (at as usize + corner[axis]).min(SIZE[axis] - 1);
            (pixel, [1.0 - at.fract(), at.fract()][corner[axis]])
        });
        y_weight * x_weight * plane[y * SIZE[1] + x]
    })
}

fn naive_bin(plane: &[f32], roi: &[f32], bin: [usize; 2], ratio: usize, mode: &str) -> f32 {
    let [ys, xs] = [0, 1].map(|axis| {
        let (start, end) = (roi[1 - axis] - 0.5, roi[3 - axis] - 0.5);
        let step = (end - start) / BINS[axis] as f32;
        let count = if ratio > 0 { ratio } else { step.ceil() as usize };
        let first = start + bin[axis] as f32 * step;
        Vec::from_iter((0..count).map(|i| first + (i as f32 + 0.5) * step / count as f32))
    });
    let terms = ys.iter().flat_map(|&y| xs.iter().flat_map(move |&x| corners(plane, [y, x])));
    match mode {
        "max" => terms.reduce(f32::max).unwrap_or(0.0),
        _ => terms.sum::<f32>() / (ys.len() * xs.len()).max(1) as f32,
    }
}

#[test]
fn any_number_of_channels_and_regions_matches_naive_sampling() {
    let (plane, area) = (SIZE[0] * SIZE[1], BINS[0] * BINS[1]);
    for (channels, count) in [(0, 2), (3, 0), (3, 70), (8, 9), (16, 1), (16, 23), (37, 11)] {
        let x = noise(&[2, channels, SIZE[0], SIZE[1]], 1);
        // Some regions reach outside the image, and some are inside out.
        let edges = noise(&[count, 4], 2);
        let edges = edges.as_slice::<f32>().unwrap().iter().enumerate();
        let rois: Vec<f32> = edges.map(|(at, x)| x * 4.0 + [1.0, 5.0][at % 4 / 2]).collect();
        let images = Vec::from_iter((0..count as i64).map(|region| (region + 1) % 2));
        for (mode, ratio) in [("avg", 0), ("avg", 2), ("max", 0), ("max", 3)] {
            let want = (0..count * channels * area).map(|at| {
                let (region, channel) = (at / area / channels, at / area % channels);
                let start = (images[region] as usize * channels + channel) * plane;
                let plane = &x.as_slice::<f32>().unwrap()[start..][..plane];
                let bin = [at % area / BINS[1], at % BINS[1]];
                naive_bin(plane, &rois[region * 4..], bin, ratio, mode)
            });
            let got = op("RoiAlign")
                .attr("mode", mode)
                .attr("sampling_ratio", ratio as i64)
                .attr("output_height", BINS[0] as i64)
                .attr("output_width", BINS[1] as i64)
                .input(x.clone())
                .input(tensor(&[count, 4], rois.iter().copied()))
                .input(ints(&images))
                .run();
            assert_close(&got, &tensor(&[count, channels, BINS[0], BINS[1]], want));
        }
    }
}
