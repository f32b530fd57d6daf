#![no_main]

inferry_fuzz::fuzz!(inferry_file);
