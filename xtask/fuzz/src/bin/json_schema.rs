#![no_main]

inferry_fuzz::fuzz!(json_schema);
