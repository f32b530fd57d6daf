#![no_main]

inferry_fuzz::fuzz!(chat_template);
