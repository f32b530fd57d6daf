//! Inferry's graph, symbolic dimensions and op signatures.
