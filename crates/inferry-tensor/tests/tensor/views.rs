use inferry_tensor::{Appender, DType, Memory, Tensor, TensorError, element_count};
use ndarray::{ArrayView1, ArrayView2, array, s};

#[test]
fn arrays_and_views_share_their_elements() {
    let array = array![[1f32, 2.0], [3.0, 4.0]];
    let address = array.as_ptr();
    let tensor = Tensor::try_from(array).unwrap();
    let view: ArrayView2<f32> = tensor.view().unwrap();
    assert_eq!((view.as_ptr(), view[[1, 0]]), (address, 3.0));
    assert_eq!(tensor.reshape([4]).unwrap().as_slice::<f32>().unwrap().as_ptr(), address);
}

#[test]
fn arrays_in_other_layouts_keep_their_meaning() {
    let array = array![[1i64, 2], [3, 4], [5, 6]];
    assert_eq!(
        Tensor::try_from(array.clone().reversed_axes()).unwrap().as_slice::<i64>().unwrap(),
        [1, 3, 5, 2, 4, 6]
    );
    assert_eq!(
        Tensor::try_from(array.slice_move(s![1..2, ..])).unwrap().as_slice::<i64>().unwrap(),
        [3, 4]
    );
}

#[test]
fn a_wrong_type_rank_or_length_is_an_error() {
    let tensor = Tensor::from_vec([1, 2], vec![1i32, 2]).unwrap();
    assert!(matches!(tensor.as_slice::<f32>(), Err(TensorError::Type { .. })));
    let vector: Result<ArrayView1<i32>, _> = tensor.view();
    assert!(matches!(vector, Err(TensorError::Rank { expected: 1, .. })));
    assert!(tensor.reshape([3]).is_err() && tensor.part(1, [2]).is_err());
    assert!(element_count(&[1 << 32, 0, 1 << 32]).is_err());
}

#[test]
fn a_part_shares_strings_if_it_takes_them_all() {
    let words = Tensor::from_strings(["a", "bc"]);
    let whole = words.part(0, [1, 2]).unwrap();
    assert_eq!(whole, words.reshape([1, 2]).unwrap());
    assert!(std::ptr::eq(whole.as_strings().unwrap(), words.as_strings().unwrap()));
    assert_eq!(words.part(1, [1]).unwrap(), Tensor::from_strings(["bc"]));
}

#[test]
fn an_appender_repeats_and_must_be_filled() {
    let (memory, pattern) = (Memory::default(), Tensor::vector([7u16, 8, 9]));
    let mut out = Appender::new(&memory, DType::U16, [30_000]).unwrap();
    out.append_repeated(&pattern, 0..3, 10_000).unwrap();
    assert!(out.append(&pattern, 0..1).is_err());
    assert_eq!(out.finish().unwrap(), Tensor::vector([7u16, 8, 9].repeat(10_000)));
    assert!(Appender::new(&memory, DType::U16, [1]).unwrap().finish().is_err());
}

#[test]
fn foreign_buffers_and_whole_vectors_are_not_copied() {
    let shared: std::sync::Arc<[i32]> = [1, 2, 3, 4].into();
    let tensor = Tensor::from_owner([2, 2], shared.clone()).unwrap();
    assert_eq!(tensor.as_slice::<i32>().unwrap().as_ptr(), shared.as_ptr());
    assert_eq!(tensor.into_array::<i32, ndarray::Ix2>().unwrap(), ndarray::array![[1, 2], [3, 4]]);
    assert_eq!(std::sync::Arc::strong_count(&shared), 1);
    assert!(Tensor::from_owner([5], shared).is_err());

    let elements = vec![1f32, 2.0, 3.0];
    let (address, tensor) = (elements.as_ptr(), Tensor::vector(elements));
    assert_eq!(tensor.part(1, [2]).unwrap().into_vec::<f32>().unwrap(), [2.0, 3.0]);
    let elements = tensor.into_vec::<f32>().unwrap();
    assert_eq!(elements.as_ptr(), address);
}
