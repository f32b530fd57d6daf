#![no_main]

inferry_fuzz::fuzz!(tokenizer);
