//! Inferry's tensors: element types, shapes, pooled storage and ndarray views.
