//! The ops of Inferry's IR: signatures, shape rules and evaluation.
