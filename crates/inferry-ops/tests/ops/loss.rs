use inferry_tensor::Tensor;

use crate::support::{ints, op, tensor};

#[test]
fn the_mean_is_over_the_weights_of_the_labels_that_count() {
    let loss = |labels: &[i64]| {
        op("NegativeLogLikelihoodLoss")
            .attr("ignore_index", -100)
            .input(tensor(&[3, 2], [-1f64, -2.0, f64::NAN, f64::NAN, -5.0, -6.0]))
            .input(ints(labels))
            .input(Tensor::vector([1f64, 3.0]))
    };
    assert_eq!(loss(&[1, -100, 0]).run(), Tensor::scalar(11.0 / 4.0f64));
    assert!(loss(&[1, 2, 0]).error().contains("label 2 is out of range"));
    assert!(loss(&[1, 0]).error().contains("labels of shape [3]"));
}
