use inferry_tensor::{Memory, SparseTensor, Tensor, TensorError};

fn sparse(indices: &[i64], values: Tensor, shape: &[usize]) -> Result<SparseTensor, TensorError> {
    let indices = Tensor::from_vec([values.len(), shape.len()], indices.to_vec())?;
    SparseTensor::new(indices, values, shape)
}

#[test]
fn reshaping_agrees_with_the_dense_tensor() {
    let memory = Memory::default();
    let elements = (0..24).map(|n| if n % 5 < 2 { 0 } else { n }).collect::<Vec<i32>>();
    let dense = Tensor::from_vec([4, 6], elements).unwrap();
    let sorted = SparseTensor::from_dense(&dense, &memory).unwrap();
    let backwards: Vec<usize> = (0..sorted.entry_count()).rev().collect();
    let reversed = sorted.select(&backwards, &memory).unwrap();
    assert!(sorted.is_canonical() && !reversed.is_canonical());
    assert_eq!(reversed.reorder(&memory).unwrap(), sorted);
    for shape in [&[24][..], &[8, 3], &[2, 3, 4], &[1, 24, 1]] {
        for one in [&sorted, &reversed] {
            let got = one.reshape(shape, &memory).unwrap().to_dense(&Tensor::scalar(0i32), &memory);
            assert_eq!(got, dense.reshape(shape));
        }
    }
    assert!(sorted.reshape([5, 5], &memory).is_err());
}

#[test]
fn the_last_of_equal_indices_counts() {
    let words = sparse(&[2, 0, 2], Tensor::from_strings(["a", "b", "c"]), &[4]).unwrap();
    let dense = words.to_dense(&Tensor::scalar_string("-"), &Memory::default());
    assert_eq!(dense.unwrap(), Tensor::from_strings(["b", "-", "c", "-"]));
}

#[test]
fn indices_outside_the_shape_are_refused() {
    for index in [[0, 3], [-1, 0], [2, 0]] {
        let error = sparse(&index, Tensor::vector([1.0f32]), &[2, 3]).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("sparse index {index:?} is outside the shape [2, 3]")
        );
    }
}

#[test]
fn a_vast_shape_is_refused_only_when_made_dense() {
    let vast = sparse(&[1, 5], Tensor::vector([1.0f32]), &[4, i64::MAX as usize]).unwrap();
    assert!(vast.to_dense(&Tensor::scalar(0f32), &Memory::default()).unwrap_err().is_limit());
}
