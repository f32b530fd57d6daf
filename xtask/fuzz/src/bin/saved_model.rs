#![no_main]

inferry_fuzz::fuzz!(saved_model);
