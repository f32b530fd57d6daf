use inferry_tensor::{CastOptions, DType, Memory, Tensor};

fn through(values: &[f32], dtype: DType, saturate: bool) -> Vec<f32> {
    let (memory, options) = (Memory::default(), CastOptions { saturate, ..CastOptions::default() });
    let narrow = Tensor::vector(values).cast_with(dtype, options, &memory).unwrap();
    narrow.cast(DType::F32, &memory).unwrap().as_slice().unwrap().to_vec()
}

#[test]
fn every_pattern_of_a_small_type_survives_a_round_trip() {
    let memory = Memory::default();
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.size() == 1 && **dtype != DType::Bool) {
        for pattern in 0..=u8::MAX >> (8 - dtype.bits()) {
            let mut narrow = memory.uninit(dtype, []).unwrap();
            narrow.as_bytes_mut()[0] = pattern;
            let wide = narrow.finish().cast(DType::F64, &memory).unwrap();
            let back = wide.cast(dtype, &memory).unwrap().as_bytes().unwrap()[0];
            assert!(back == pattern || wide.item::<f64>().unwrap().is_nan(), "{dtype} {pattern}");
        }
    }
}

#[test]
fn small_floats_round_to_even_and_saturate_on_request() {
    assert_eq!(
        through(&[17.0, 19.0, 1e6, -1e6], DType::F8E4M3FN, true),
        [16.0, 20.0, 448.0, -448.0]
    );
    assert!(through(&[465.0], DType::F8E4M3FN, false)[0].is_nan());
    assert_eq!(through(&[1e6], DType::F8E5M2, false), [f32::INFINITY]);
    assert_eq!(through(&[0.25, 0.75, 5.0, 9.0], DType::F4E2M1, false), [0.0, 1.0, 4.0, 6.0]);
}

#[test]
fn integers_truncate_wrap_and_keep_their_bits() {
    assert_eq!(through(&[-2.9, 7.9, 8.0], DType::I4, false), [-2.0, 7.0, 0.0]);
    assert_eq!(through(&[128.0], DType::I8, false), [-128.0]);
    let large = Tensor::scalar((1i64 << 60) + 1).cast(DType::U64, &Memory::default()).unwrap();
    assert_eq!(large.item::<u64>().unwrap(), (1 << 60) + 1);
}
