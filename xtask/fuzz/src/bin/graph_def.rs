#![no_main]

inferry_fuzz::fuzz!(graph_def);
