//! Small graphs, written as text, through the optimiser and the executor.

mod chains;
mod control;
mod convolution;
mod decoder;
mod folding;
mod fusion;
mod inputs;
mod layout;
mod op_names;
mod padding;
mod quantized;
mod recurrent;
mod rows;
mod running;
mod separable;
mod simplification;
mod support;
mod tokens;
mod weights;
mod winograd;
