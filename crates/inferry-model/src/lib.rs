//! Loads, prepares and runs a model with Inferry.
