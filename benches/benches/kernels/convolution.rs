//! Convolutions of floats and of bytes, in the shapes that networks for images have.

use criterion::{Criterion, Throughput};
use inferry_benches::Buffer;
use inferry_kernels::ThreadPool;
use inferry_kernels::conv::winograd::{self, Tile, Transformed};
use inferry_kernels::conv::{self, Convolution, FilterShape};
use inferry_kernels::gemm::{Epilogue, MatRef};
use inferry_kernels::int8::{self, Image, Output, Quantization, QuantizedMatrix, Rescale};
use inferry_kernels::window::{Axis, Windows};

/// A name, and the side of the image, the side of a filter, the stride, the groups, the channels and
/// the filters.
const LAYERS: [(&str, [usize; 6]); 5] = [
    ("first-7x7", [224, 7, 2, 1, 3, 64]),
    ("3x3", [28, 3, 1, 1, 128, 128]),
    ("strided-3x3", [28, 3, 2, 1, 128, 256]),
    ("1x1", [28, 1, 1, 1, 128, 512]),
    ("depthwise-3x3", [56, 3, 1, 144, 144, 144]),
];

/// The throughput is that of direct sums, so Winograd's method can exceed the arithmetic limit.
pub(crate) fn layers(criterion: &mut Criterion) {
    for (name, [input, kernel, stride, groups, channels, filters]) in LAYERS {
        let (output, pad) = (input / stride, kernel / 2);
        let axis =
            Axis { input, output, kernel, stride, dilation: 1, pad_before: pad, pad_after: pad };
        let windows = Windows { batch: 1, axes: vec![axis; 2] };
        let shape = FilterShape {
            groups,
            group_filters: filters / groups,
            taps: kernel * kernel,
            group_channels: channels / groups,
        };
        let mut group = criterion.benchmark_group(format!("convolution/{name}"));
        group.throughput(Throughput::Elements(
            (2 * output * output * filters * shape.depth()) as u64,
        ));
        let (mut floats, mut bytes) = (of_floats(&windows, shape), of_bytes(&windows, shape));
        group.bench_function("float32", |bencher| bencher.iter(&mut floats));
        group.bench_function("int8", |bencher| bencher.iter(&mut bytes));
    }
}

fn of_floats(windows: &Windows, shape: FilterShape) -> impl FnMut() {
    let (pool, mut packed) = (ThreadPool::serial(), Buffer::noise(shape.packed_len()));
    let weights = Buffer::noise(shape.filters() * shape.depth());
    conv::pack_filters(&pool, shape, weights.values(), packed.values_mut());
    let transformed = Tile::fastest(shape, windows).map(|tile| {
        let (mut out, ones) =
            (Buffer::noise(tile.transformed_len(shape)), vec![1.0; shape.channels()]);
        winograd::transform_filters(&pool, tile, shape, packed.values(), &ones, out.values_mut());
        out
    });
    let x = Buffer::noise(windows.input_pixels() * shape.channels());
    let mut out = Buffer::noise(windows.output_pixels() * shape.filters());
    move || {
        let conv =
            Convolution { windows, shape, packed: packed.values(), epilogue: Epilogue::default() };
        match transformed.as_ref().and_then(|values| Transformed::new(shape, values.values())) {
            Some(filters) => {
                winograd::convolve(&pool, &conv, filters, x.values(), out.values_mut())
            }
            None => conv::convolve(&pool, &conv, x.values(), out.values_mut()),
        }
    }
}

/// The weights lie from -16 to 16, as most do that share one scale.
fn of_bytes(windows: &Windows, shape: FilterShape) -> impl FnMut() {
    let bytes = |len, range: f32| {
        Vec::from_iter(Buffer::noise(len).values().iter().map(|x| (x * range) as i8 as u8))
    };
    let (pool, weights) = (ThreadPool::serial(), bytes(shape.filters() * shape.depth(), 32.0));
    let matrix = MatRef::row_major(&weights, shape.filters(), shape.depth());
    let mut packed = vec![0; int8::packed_filters_len(shape)];
    int8::pack_filters(
        &pool,
        shape,
        QuantizedMatrix { matrix, zero_points: &[0], signed: true },
        &mut packed,
    );
    let gains = int8::gains_from_transform((shape, &packed), windows);
    if let Some(len) = int8::transformed_filters_len(shape).filter(|_| gains) {
        let direct = std::mem::replace(&mut packed, vec![0; len]);
        int8::transform_filters(&pool, (shape, &direct), &mut packed);
    }
    let x = bytes(windows.input_pixels() * shape.channels(), 255.0);
    let mut out = vec![0; windows.output_pixels() * shape.filters()];
    move || {
        let rescale = Rescale { offsets: None, scales: &[1e-3], epilogue: Epilogue::default() };
        let levels = Quantization { scale: 1.0, zero_point: 128, signed: false };
        let image = Image { values: &x, zero_point: 128, signed: false };
        int8::convolve(
            &pool,
            windows,
            (shape, &packed),
            image,
            Output::Quantized(rescale, levels, &mut out),
        );
    }
}
