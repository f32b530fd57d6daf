//! Inferry's graph optimiser and executor.
