//! Small graphs, written as text, through the optimiser and the executor.

mod control;
mod convolution;
mod fusion;
mod inputs;
mod quantized;
mod recurrent;
mod running;
mod simplification;
mod support;
mod tokens;
