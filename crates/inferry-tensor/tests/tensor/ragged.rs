use inferry_tensor::{Memory, RaggedTensor, Tensor};

/// `[[[1], []], [], [[2, 3, 4]]]`
fn nested() -> RaggedTensor {
    let splits = [Tensor::vector([0i64, 2, 2, 3]), Tensor::vector([0i64, 1, 1, 4])];
    RaggedTensor::new(Tensor::vector([1u8, 2, 3, 4]), splits).unwrap()
}

#[test]
fn rows_come_back_as_they_went_in() {
    let rows = [&["a", "b"][..], &[], &["c"]].map(Tensor::from_strings);
    let ragged = RaggedTensor::from_rows(&rows, &Memory::default()).unwrap();
    assert_eq!(ragged.rows().collect::<Vec<_>>(), rows);
}

#[test]
fn dense_rows_are_cut_and_padded() {
    let dense = nested().to_dense([4, 1, 2], &Tensor::scalar(9u8), &Memory::default());
    assert_eq!(dense, Tensor::from_vec([4, 1, 2], vec![1u8, 9, 9, 9, 2, 3, 9, 9]));
}

#[test]
fn the_sparse_form_has_the_same_dense_form() {
    let (memory, fill, ragged) = (Memory::default(), Tensor::scalar(9u8), nested());
    let through_sparse = ragged.to_sparse(&memory).unwrap().to_dense(&fill, &memory).unwrap();
    assert_eq!(through_sparse, ragged.to_dense([3, 2, 3], &fill, &memory).unwrap());
}

#[test]
fn gathering_follows_every_level() {
    let gathered = nested().gather(&[2, 1, 0, 2], &Memory::default()).unwrap();
    assert_eq!(gathered.splits(0), [0, 1, 1, 3, 4]);
    assert_eq!(gathered.splits(1), [0, 3, 4, 4, 7]);
    assert_eq!(*gathered.values(), Tensor::vector([2u8, 3, 4, 1, 2, 3, 4]));
    assert!(nested().gather(&[-1], &Memory::default()).is_err());
}

#[test]
fn splits_that_do_not_fit_are_refused() {
    for splits in [&[][..], &[1i64, 2], &[0, 1], &[0, 3, 2]] {
        assert!(RaggedTensor::new(Tensor::vector([1u8, 2]), [Tensor::vector(splits)]).is_err());
    }
}
