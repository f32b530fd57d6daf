#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| inferry_fuzz::targets::graph_def(bytes));
